description: An unreadable .codegraph ends the search, since the index above it may be the wrong one.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
files:
  alpha/src/.codegraph: {dir: true, unreadable: true}
steps:
  - open: {session: a, cwd: alpha/src}
  - turn: {}
  - expect:
      ended: completed
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      spawned: {codegraph: 0}
