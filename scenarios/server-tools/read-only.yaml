description: Tools that the server marks read-only overlap, and its other tools are barriers.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph: {mcp: {tools: {codegraph_sync: {reply: synced}}}}
steps:
  - open: {session: a, cwd: alpha}
  - turn:
      calls:
        - mcp__codegraph__codegraph_explore: {query: one}
        - mcp__codegraph__codegraph_explore: {query: two}
        - mcp__codegraph__codegraph_sync: {}
        - mcp__codegraph__codegraph_sync: {}
  - expect: {order: C1 C2 R1 R2 C3 R3 C4 R4, peak: 2}
