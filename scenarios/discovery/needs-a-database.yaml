description: A .codegraph directory with no *.db file is skipped.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
files:
  alpha/src/.codegraph/daemon.log: ""
  alpha/src/.codegraph/codegraph.db-wal: ""
  plain/.codegraph: {dir: true}
steps:
  - open: {session: a, cwd: alpha/src}
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
  - open: {session: b, cwd: plain}
  - turn: {session: b}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
