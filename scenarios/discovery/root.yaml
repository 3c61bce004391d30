description: An index at the root of the file system does not count.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
files:
  /.codegraph/codegraph.db: ""
  loose: {dir: true}
steps:
  - open: {session: a, cwd: loose}
  - turn: {}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      spawned: {codegraph: 0}
