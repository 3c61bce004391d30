description: From 0.2.3 on, DSH fixes a step's tools before a plugin can wait, so a new index is served by the second request.
hosts: ">=0.2.3"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: plain}
  - write: {plain/.codegraph/codegraph.db: ""}
  - turn:
      replies:
        - calls: [read: {file_path: notes.txt}]
        - calls: [mcp__codegraph__codegraph_explore: {query: main}]
  - expect:
      offered: {request: 2, has: [mcp__codegraph__codegraph_explore]}
      results:
        2: {is: code from /ws/plain}
