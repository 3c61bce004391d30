description: After a cd between a model request and its calls, the same registration answers from the new project.
hosts: ">=0.2.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
latency: {model: [1s, 0ms]}
steps:
  - open: {session: a, cwd: alpha}
  - together:
      - [turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}]
      - [wait: 50ms, cd: {to: beta}]
  - expect:
      results:
        1: {is: code from /ws/beta}
