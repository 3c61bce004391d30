description: A session that opens after a crash gets a live server, which the older session then shares.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - kill: {program: codegraph}
  - wait: 1s
  - open: {session: b, cwd: alpha}
  - turn: {session: b, calls: &ask [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect: &served
      results:
        1: {is: code from /ws/alpha}
      spawned: {codegraph: 2}
  - turn: {session: a, calls: *ask}
  - expect: *served
