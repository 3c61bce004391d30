description: The tool is in the first request after `codegraph init`, also after an earlier deletion.
hosts: "<0.2.2"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: plain}
  - turn: {}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      spawned: {codegraph: 0}
  - write: {plain/.codegraph/codegraph.db: ""}
  - turn: {calls: &ask [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect: &served
      offered: {has: [mcp__codegraph__codegraph_explore]}
      results:
        1: {is: code from /ws/plain}
  - remove: plain/.codegraph/codegraph.db
  - turn: {}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
  - write: {plain/.codegraph/codegraph.db: ""}
  - turn: {calls: *ask}
  - expect: *served
