description: The server's stdin is closed first, so a server that ignores SIGTERM still exits immediately.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph: {ignores: [sigterm]}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - together:
      - [close: a]
      - [wait: 150ms, expect: {spawned: {codegraph: 1}, processes: {codegraph: 0}}]
