description: On a DSH without tools.restrict, one warning names it, sessions open, and no tool is offered.
include: [../_codegraph.yaml]
plugins:
  - {path: ../_plugins/break-api.js, config: {methods: [restrict]}}
  - ../../plugins/codegraph-project
  - {path: ../_plugins/other-tool.js, loaded: false}
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: b, cwd: beta}
  - load: other-tool
  - turn: {session: a, calls: [other_tool: {}]}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      results:
        1: {is: other result}
      logs: [{level: warn, count: 1}, {level: warn, has: restrict}]
      spawned: {codegraph: 0}
