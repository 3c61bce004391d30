description: Sessions that were open before the plugin loaded are served.
include: [../_codegraph.yaml]
plugins: [{path: ../../plugins/codegraph-project, loaded: false}]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - load: codegraph-project
  - wait: 4s
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      offered: {has: [mcp__codegraph__codegraph_explore]}
      results:
        1: {is: code from /ws/alpha}
