description: A call right after a cd out of every project fails, and is not answered from the old one.
hosts: [0.2.1]
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn:
      calls:
        - working_directory: {cd: ../plain}
        - mcp__codegraph__codegraph_explore: {query: main}
  - expect:
      results:
        2: {error: true, lacks: code from}
      offered: {request: 2, lacks: [mcp__codegraph__codegraph_explore]}
