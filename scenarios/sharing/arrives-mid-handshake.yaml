description: A session that arrives during the handshake shares that server, and has the tool in its first request.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - together:
      - [open: {session: a, cwd: alpha}]
      - [wait: 20ms, open: {session: b, cwd: alpha}, turn: {session: b, calls: [mcp__codegraph__codegraph_explore: {query: main}]}]
  - expect:
      offered: {has: [mcp__codegraph__codegraph_explore]}
      results:
        1: {is: code from /ws/alpha}
      spawned: {codegraph: 1}
