description: One project's crash does not affect another project's server.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: b, cwd: beta}
  - turn: {session: a}
  - turn: {session: b}
  - kill: {program: codegraph, cwd: alpha}
  - wait: 1s
  - turn: {session: b, calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/beta, lacks: alpha}
      spawned: {codegraph: 2}
