description: Without CodeGraph, sessions work as usual and one warning names the program.
plugins: [../../plugins/codegraph-project]
files:
  alpha/.codegraph/codegraph.db: ""
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - wait: 3s
  - turn: {}
  - expect:
      ended: completed
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      logs: {level: warn, has: codegraph, matches: not found|ENOENT, count: 1}
