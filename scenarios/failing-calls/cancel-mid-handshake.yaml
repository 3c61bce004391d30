description: Cancelling ends a turn that is waiting for the handshake, which continues for the next turn.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph: {takes: 450ms}
steps:
  - open: {session: a, cwd: plain}
  - write: {plain/.codegraph/codegraph.db: ""}
  - together:
      - [turn: {}]
      - [wait: 20ms, cancel: a]
  - expect: {elapsed: {max: 50ms}}
  - wait: 5s
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/plain}
      spawned: {codegraph: 1}
