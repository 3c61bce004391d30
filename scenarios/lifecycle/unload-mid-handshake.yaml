description: After an unload during the handshake, the waiting session continues with no tool and no warning.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph: {takes: 2s}
steps:
  - together:
      - [open: {session: a, cwd: alpha}, turn: {session: a}]
      - [wait: 150ms, unload: codegraph-project]
  - wait: 10s
  - expect:
      ended: completed
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      processes: {codegraph: 0}
      logs: {level: warn, count: 0}
