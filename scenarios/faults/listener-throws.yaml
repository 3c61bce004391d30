description: While a DSH method that the plugin calls throws, sessions still open and another plugin can still register a tool.
include: [../_codegraph.yaml]
plugins:
  - ../../plugins/codegraph-project
  - {path: ../_plugins/break-api.js, config: {methods: [getAll, schemas], throws: true}}
  - {path: ../_plugins/other-tool.js, loaded: false}
steps:
  - open: {session: a, cwd: plain}
  - open: {session: b, cwd: plain}
  - load: other-tool
  - unload: break-api
  - turn: {session: a, calls: [other_tool: {}]}
  - expect:
      results:
        1: {is: other result}
      logs: [{level: warn, count: 1}, {level: warn, has: injected API failure}]
