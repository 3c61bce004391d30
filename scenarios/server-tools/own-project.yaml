description: Each session has its own project's tool in its first request, and a session without a project has none.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - together:
      - [open: {session: a, cwd: alpha}, turn: {session: a, calls: &ask [mcp__codegraph__codegraph_explore: {query: main}]}]
      - [open: {session: b, cwd: beta}, turn: {session: b, calls: *ask}]
  - expect:
      session: a
      offered: {has: [mcp__codegraph__codegraph_explore]}
      results:
        1: {is: code from /ws/alpha, lacks: beta}
  - expect:
      session: b
      offered: {has: [mcp__codegraph__codegraph_explore]}
      results:
        1: {is: code from /ws/beta, lacks: alpha}
  - open: {session: c, cwd: plain}
  - turn: {session: c, calls: *ask}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      results:
        1: {error: true, lacks: code from}
      prompt: {lacks: [CodeGraph, codegraph]}
      written: []
