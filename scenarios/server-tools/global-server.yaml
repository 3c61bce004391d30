description: A globally configured CodeGraph is hidden from every session, with one warning, until the plugin is unloaded.
include: [../_codegraph.yaml]
plugins: [../_plugins/global-codegraph.js, ../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: b, cwd: plain}
  - turn: {session: a, calls: &ask [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
  - turn: {session: b, calls: *ask}
  - expect: &hidden
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      results:
        1: {error: true}
      logs: {level: warn, count: 1}
  - remove: alpha/.codegraph
  - turn: {session: a, calls: *ask}
  - expect: *hidden
  - unload: codegraph-project
  - turn: {session: b, calls: *ask}
  - expect:
      results:
        1: {is: code from the global project}
