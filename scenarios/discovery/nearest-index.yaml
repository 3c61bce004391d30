description: A session gets the nearest index at or above its directory.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
files:
  alpha/packages/ui/.codegraph/graph.db: ""
  alpha/packages/ui/src: {dir: true}
steps:
  - open: {session: a, cwd: alpha/src}
  - turn: {calls: &ask [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
  - open: {session: b, cwd: alpha/packages/ui/src}
  - turn: {session: b, calls: *ask}
  - expect:
      results:
        1: {is: code from /ws/alpha/packages/ui}
