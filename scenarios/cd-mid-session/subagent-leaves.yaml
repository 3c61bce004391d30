description: A subagent that leaves the project does not inherit its parent's tool, and the parent keeps it.
hosts: ">=0.2.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: child, parent: a}
  - cd: {session: child, to: plain}
  - turn: {session: child, calls: &call [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      results:
        1: {error: true, lacks: code from}
  - turn: {session: a, calls: *call}
  - expect:
      results:
        1: {is: code from /ws/alpha}
      logs: {level: warn, count: 0}
