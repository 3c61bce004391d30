description: The first call after an idle server has died is answered by a new one.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - kill: {program: codegraph}
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
      spawned: {codegraph: 2}
      processes: {codegraph: 1}
