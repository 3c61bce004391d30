description: A cd starts the new project's server and stops the old one without waiting for a message.
hosts: ">=0.2.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: plain}
  - cd: {to: alpha}
  - wait: 1s
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      offered: {has: [mcp__codegraph__codegraph_explore]}
      results:
        1: {is: code from /ws/alpha}
  - cd: {to: plain}
  - wait: 10s
  - expect:
      processes: {codegraph: 0}
