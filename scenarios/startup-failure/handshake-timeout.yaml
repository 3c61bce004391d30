description: A server that never responds blocks a session only on the first attempt, and is stopped each time.
plugins: [{path: ../../plugins/codegraph-project, config: {connectTimeoutMs: 1000}}]
files:
  alpha/.codegraph/codegraph.db: ""
programs:
  codegraph: {hang: true, stderr: "waiting for a lock\n"}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - expect:
      elapsed: {max: 1100ms}
      logs: {level: warn, matches: "(?i)time(d )?out", has: waiting for a lock, count: 1}
  - wait: 3s
  - turn: {}
  - expect: {elapsed: {max: 100ms}}
  - open: {session: b, cwd: alpha}
  - turn: {session: b}
  - expect: {elapsed: {max: 100ms}}
  - wait: 10s
  - expect:
      spawned: {codegraph: 2}
      processes: {codegraph: 0}
      logs: {level: warn, count: 1}
