description: The handshake continues for a second session when the session that started it closes.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - together:
      - [open: {session: a, cwd: alpha}]
      - [wait: 10ms, open: {session: b, cwd: alpha}, turn: {session: b, calls: [mcp__codegraph__codegraph_explore: {query: main}]}]
      - [wait: 25ms, close: a]
  - expect:
      results:
        1: {is: code from /ws/alpha}
      spawned: {codegraph: 1}
