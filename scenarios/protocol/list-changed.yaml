description: After list_changed, every session of the project has every page of the new tool list, from the same server.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph:
    mcp:
      pageSize: 1
      tools: {removed: {}}
      updates:
        - after: 2s
          tools: {codegraph_explore: {description: Second version}, added: {reply: "added in {cwd}"}}
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: b, cwd: alpha}
  - turn: {session: a}
  - expect:
      offered: {has: [mcp__codegraph__removed], lacks: [mcp__codegraph__added]}
  - wait: 3s
  - turn: {session: a, calls: &call [mcp__codegraph__added: {}]}
  - expect: &updated
      offered:
        has: [mcp__codegraph__added]
        lacks: [mcp__codegraph__removed]
        schema: {mcp__codegraph__codegraph_explore: {has: Second version}}
      results:
        1: {is: added in /ws/alpha}
      spawned: {codegraph: 1}
  - turn: {session: b, calls: *call}
  - expect: *updated
