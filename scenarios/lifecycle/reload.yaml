description: A reload with a new serverName renames a live session's tool, and leaves one server.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - reload: {id: codegraph-project, config: {serverName: cg}}
  - wait: 10s
  - turn: {calls: [mcp__cg__codegraph_explore: {query: main}]}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      results:
        1: {is: code from /ws/alpha}
      processes: {codegraph: 1}
