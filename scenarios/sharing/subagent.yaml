description: A subagent shares its parent's server, which keeps running when the subagent closes.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: child, parent: a}
  - turn: {session: child, calls: &ask [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect: &served
      results:
        1: {is: code from /ws/alpha}
      spawned: {codegraph: 1}
  - close: child
  - wait: 3s
  - turn: {session: a, calls: *ask}
  - expect: *served
