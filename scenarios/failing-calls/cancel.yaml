description: Cancelling ends a call immediately, and the same server handles the next call.
include: [_slow.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - together:
      - [turn: {calls: [mcp__codegraph__slow: {}]}]
      - [wait: 200ms, cancel: a]
  - expect: {ended: aborted, order: C1 R1!, elapsed: {max: 250ms}}
  - wait: 6s
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
      spawned: {codegraph: 1}
