description: The tool is missing from the first request after its index is deleted, and the server stops.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - expect:
      offered: {has: [mcp__codegraph__codegraph_explore]}
  - remove: alpha/.codegraph
  - turn: {}
  - wait: 10s
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      processes: {codegraph: 0}
      logs: {level: warn, count: 0}
