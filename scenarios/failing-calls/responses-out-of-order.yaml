description: Each response is matched to its own call when a later call finishes first.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph:
    mcp: {tools: {callers: {takes: 200ms, annotations: {readOnlyHint: true}, reply: three callers}}}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {calls: [mcp__codegraph__callers: {}, mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: three callers}
        2: {is: code from /ws/alpha}
