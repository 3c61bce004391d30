description: The .codegraph directory in the home directory does not make it a project, but an index in a subdirectory counts.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
files:
  ~/.codegraph/registry.db: ""
  ~/notes: {dir: true}
  ~/code/.codegraph/codegraph.db: ""
steps:
  - open: {session: a, cwd: ~/notes}
  - turn: {}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      spawned: {codegraph: 0}
  - open: {session: b, cwd: ~/code}
  - turn: {session: b}
  - expect:
      offered: {has: [mcp__codegraph__codegraph_explore]}
