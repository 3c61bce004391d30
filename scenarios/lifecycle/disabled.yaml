description: With enabled set to false there is no tool and no process.
include: [../_codegraph.yaml]
plugins: [{path: ../../plugins/codegraph-project, config: {enabled: false}}]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      spawned: {codegraph: 0}
