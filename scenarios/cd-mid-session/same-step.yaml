description: A call right after a cd in the same step waits for the new project's server.
hosts: [0.2.1]
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn:
      calls:
        - mcp__codegraph__codegraph_explore: {query: before}
        - working_directory: {cd: ../beta}
        - mcp__codegraph__codegraph_explore: {query: after}
  - expect:
      results:
        1: {is: code from /ws/alpha, lacks: beta}
        3: {is: code from /ws/beta, lacks: alpha}
