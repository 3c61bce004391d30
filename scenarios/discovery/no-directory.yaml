description: A session with no directory does not get the project that DSH itself was started in.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
files:
  /host/.codegraph/codegraph.db: ""
steps:
  - open: {session: a}
  - turn: {}
  - turn: {}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      spawned: {codegraph: 0}
