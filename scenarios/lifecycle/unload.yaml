description: Unloading removes the tool from open sessions and stops the servers, and no server starts afterwards.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: b, cwd: beta}
  - turn: {session: a}
  - turn: {session: b}
  - unload: codegraph-project
  - open: {session: c, cwd: alpha}
  - turn: {session: a}
  - wait: 10s
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      spawned: {codegraph: 2}
      processes: {codegraph: 0}
