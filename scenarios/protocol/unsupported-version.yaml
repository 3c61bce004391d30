description: A server with an unknown protocol version is stopped, and one warning names that version.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph: {mcp: {protocolVersion: 2099-01-01}}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - wait: 10s
  - expect:
      ended: completed
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      logs: [{level: warn, count: 1}, {level: warn, has: 2099-01-01}]
      processes: {codegraph: 0}
