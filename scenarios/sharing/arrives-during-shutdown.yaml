description: A session that arrives while the old server is being stopped gets a working one.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph: {ignores: [eof]}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - together:
      - [close: a]
      - [wait: 50ms, open: {session: b, cwd: alpha}, turn: {session: b, calls: [mcp__codegraph__codegraph_explore: {query: main}]}]
  - wait: 10s
  - expect:
      results:
        1: {is: code from /ws/alpha}
      processes: {codegraph: 1}
