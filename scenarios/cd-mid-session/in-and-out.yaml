description: The tool is added when a session enters a project. When it leaves, the tool is removed and the server stops.
hosts: ">=0.2.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: plain}
  - cd: {to: alpha}
  - turn:
      replies:
        - calls: [read: {file_path: src/main.js}]
        - calls: [mcp__codegraph__codegraph_explore: {query: main}]
  - expect:
      results:
        2: {is: code from /ws/alpha}
  - cd: {to: plain}
  - turn: {}
  - wait: 10s
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      processes: {codegraph: 0}
