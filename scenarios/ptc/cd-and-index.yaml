description: Under ptc, the tool follows a cd, is removed with the index, and returns after `codegraph init`.
hosts: ">=0.4.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha, preset: ptc}
  - turn: {}
  - cd: {to: beta}
  - turn: {calls: &call [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results: {1: {is: code from /ws/beta}}
  - remove: beta/.codegraph
  - turn: {calls: *call}
  - wait: 10s
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      results: {1: {error: true, lacks: code from}}
      processes: {codegraph: 0}
  - write: {beta/.codegraph/codegraph.db: "", beta/notes.txt: "notes\n"}
  - turn: {replies: [calls: [read: {file_path: notes.txt}], calls: *call]}
  - expect:
      results: {2: {is: code from /ws/beta}}
