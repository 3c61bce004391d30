description: A server that is killed during its handshake is reported with the signal.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph: {takes: 2s}
steps:
  - together:
      - [open: {session: a, cwd: alpha}, turn: {session: a}]
      - [wait: 150ms, kill: {program: codegraph}]
  - expect:
      ended: completed
      elapsed: {max: 1200ms}
      logs: {level: warn, has: SIGKILL, count: 1}
