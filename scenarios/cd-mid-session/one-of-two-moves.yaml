description: When one of two sessions changes directory, the other keeps its server and its results.
hosts: ">=0.2.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: b, cwd: alpha}
  - cd: {session: a, to: beta}
  - turn: {session: a, calls: &ask [mcp__codegraph__codegraph_explore: {query: main}]}
  - turn: {session: b, calls: *ask}
  - expect:
      session: a
      results:
        1: {is: code from /ws/beta, lacks: alpha}
  - expect:
      session: b
      results:
        1: {is: code from /ws/alpha, lacks: beta}
      spawned: {codegraph: 2}
