description: A cd within the project keeps its server.
hosts: ">=0.2.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - cd: {to: alpha/src}
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
      spawned: {codegraph: 1}
