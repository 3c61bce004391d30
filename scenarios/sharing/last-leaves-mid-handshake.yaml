description: A server whose only session closes during the handshake is stopped, with no warning.
include: [../_codegraph.yaml]
plugins: [{path: ../../plugins/codegraph-project, config: {connectTimeoutMs: 600000}}]
programs:
  codegraph: {takes: 5m}
steps:
  - together:
      - [open: {session: a, cwd: alpha}]
      - [wait: 200ms, close: a]
      - - wait: 10s
        - expect:
            spawned: {codegraph: 1}
            processes: {codegraph: 0}
            logs: {level: warn, count: 0}
