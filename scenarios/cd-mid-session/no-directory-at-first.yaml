description: A session opened with no directory gets a project after a cd, and keeps it after a reload.
hosts: ">=0.2.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a}
  - cd: {to: alpha}
  - turn: {}
  - reload: codegraph-project
  - turn: {}
  - wait: 5s
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
