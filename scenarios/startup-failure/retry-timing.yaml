description: A failed start is retried at the first step after watchIntervalMs, never sooner and never on a timer.
include: [_broken.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - wait: 500ms
  - turn: {}
  - wait: 5s
  - expect:
      spawned: {codegraph: 1}
  - turn: {}
  - wait: 5s
  - expect:
      spawned: {codegraph: 2}
