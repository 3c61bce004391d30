description: projectPath is not offered, and a call that passes it is rejected.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn:
      calls:
        - mcp__codegraph__codegraph_explore: {query: main, projectPath: ../beta}
  - expect:
      offered: {schema: {mcp__codegraph__codegraph_explore: {has: query, lacks: projectPath}}}
      results:
        1: {error: true, lacks: code from}
