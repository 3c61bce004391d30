description: A server keeps running when the session that started it closes, and stops when the last session closes.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: b, cwd: alpha}
  - turn: {session: a}
  - close: a
  - wait: 3s
  - turn: {session: b, calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
      logs: {level: debug, matches: '\b1\b'}
  - close: b
  - wait: 10s
  - expect:
      spawned: {codegraph: 1}
      processes: {codegraph: 0}
      logs: [{level: debug, matches: '\b0\b'}, {level: warn, count: 0}]
