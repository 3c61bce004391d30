description: A cd after the plugin is unloaded starts no server.
hosts: ">=0.2.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - unload: codegraph-project
  - cd: {to: beta}
  - turn: {}
  - wait: 10s
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      spawned: {codegraph: 1}
      processes: {codegraph: 0}
