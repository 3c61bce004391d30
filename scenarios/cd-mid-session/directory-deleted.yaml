description: When DSH restores a session's original directory because the current one was deleted, calls go to the original project.
hosts: ">=0.2.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - cd: {to: beta}
  - turn: {}
  - remove: beta
  - turn:
      replies:
        - calls: [read: {file_path: src/main.js}]
        - calls: [mcp__codegraph__codegraph_explore: {query: main}]
  - expect:
      results:
        2: {is: code from /ws/alpha, lacks: beta}
