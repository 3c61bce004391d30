description: On a DSH that has no method to list tools, one warning names it, and no tool is offered.
include: [../_codegraph.yaml]
plugins:
  - {path: ../_plugins/break-api.js, config: {methods: [getAll, schemas]}}
  - ../../plugins/codegraph-project
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: b, cwd: beta}
  - wait: 1s
  - unload: break-api
  - turn: {session: a}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      logs: [{level: warn, count: 1}, {level: warn, matches: getAll|schemas}]
      spawned: {codegraph: 0}
