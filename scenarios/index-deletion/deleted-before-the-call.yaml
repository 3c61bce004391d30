description: A call made just after its index was deleted fails, since the server would answer from an enclosing project.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
latency: {model: [0ms, 1s, 0ms]}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - together:
      - [turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}]
      - [wait: 50ms, remove: alpha/.codegraph]
  - expect:
      ended: completed
      results:
        1: {error: true}
