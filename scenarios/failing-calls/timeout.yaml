description: A call to an unresponsive server ends at toolCallTimeoutMs, and the turn continues.
include: [../_codegraph.yaml]
plugins: [{path: ../../plugins/codegraph-project, config: {toolCallTimeoutMs: 1000}}]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - freeze: {program: codegraph}
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      ended: completed
      elapsed: 1s
      results:
        1: {error: true, matches: "(?i)time(d )?out"}
