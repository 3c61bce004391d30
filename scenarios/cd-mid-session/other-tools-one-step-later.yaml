description: From 0.2.3 on, the second request after a cd has the new server's tools, and none that only the old one had.
hosts: ">=0.2.3"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - install:
      codegraph: {takes: 300ms, mcp: {tools: {codegraph_search: {reply: "found in {cwd}"}}}}
  - write: {beta/notes.txt: "notes\n"}
  - cd: {to: beta}
  - turn:
      replies:
        - calls: [read: {file_path: notes.txt}]
        - calls: [mcp__codegraph__codegraph_search: {}]
  - expect:
      offered: {request: 2, has: [mcp__codegraph__codegraph_search], lacks: [mcp__codegraph__codegraph_explore]}
      results:
        2: {is: found in /ws/beta}
