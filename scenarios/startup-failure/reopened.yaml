description: A failure is not reported again to a session that opens after all others have closed.
include: [_broken.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - close: a
  - wait: 3s
  - open: {session: b, cwd: alpha}
  - turn: {}
  - wait: 1s
  - expect:
      spawned: {codegraph: 2}
      logs: {level: warn, count: 1}
