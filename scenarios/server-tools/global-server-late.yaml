description: A global CodeGraph that registers its tools after the sessions have opened is also hidden.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project, {path: ../_plugins/global-codegraph.js, loaded: false}]
steps:
  - open: {session: a, cwd: plain}
  - turn: {}
  - load: global-codegraph
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      results:
        1: {error: true}
      logs: {level: warn, count: 1}
