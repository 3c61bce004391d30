description: A result that the server marks as an error is an error, with the server's text.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph: {mcp: {tools: {codegraph_node: {error: no such symbol}}}}
steps:
  - open: {session: a, cwd: alpha}
  - turn:
      calls:
        - mcp__codegraph__codegraph_node: {}
        - mcp__codegraph__codegraph_explore: {query: main}
  - expect:
      results:
        1: {has: no such symbol, error: true}
        2: {is: code from /ws/alpha, error: false}
