description: A server that ignores both EOF on stdin and SIGTERM is killed.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph: {ignores: [eof, sigterm]}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - close: a
  - wait: 10s
  - expect:
      spawned: {codegraph: 1}
      processes: {codegraph: 0}
