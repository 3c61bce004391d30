description: A crash fails the pending calls within a second, and the next call starts a new server.
include: [_slow.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - together:
      - [turn: {calls: [mcp__codegraph__slow: {}, mcp__codegraph__slow: {}]}]
      - [wait: 200ms, kill: {program: codegraph}]
  - expect:
      order: C1 C2 R1! R2!
      elapsed: {max: 1200ms}
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: one}, mcp__codegraph__codegraph_explore: {query: two}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
        2: {is: code from /ws/alpha}
      spawned: {codegraph: 2}
