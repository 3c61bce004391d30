description: The tools of every page of tools/list are in the first request.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph:
    mcp:
      pageSize: 2
      tools: {second: {}, third: {}, fourth: {}, fifth: {reply: from the last page}}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {calls: [mcp__codegraph__fifth: {}]}
  - expect:
      offered:
        has: [mcp__codegraph__codegraph_explore, mcp__codegraph__second, mcp__codegraph__third, mcp__codegraph__fourth]
      results:
        1: {is: from the last page}
