description: After a cd between two calls of one step, the second call waits for the new project's server, or fails if there is no project.
hosts: ">=0.2.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph: {mcp: {tools: {exclusive: {takes: 1s, reply: "first from {cwd}"}}}}
steps:
  - open: {session: a, cwd: alpha}
  - together:
      - [turn: {calls: &calls [mcp__codegraph__exclusive: {}, mcp__codegraph__codegraph_explore: {query: main}]}]
      - [wait: 900ms, cd: {to: beta}]
  - expect:
      results:
        1: {is: first from /ws/alpha}
        2: {is: code from /ws/beta}
  - together:
      - [turn: {calls: *calls}]
      - [wait: 900ms, cd: {to: plain}]
  - expect:
      results:
        1: {is: first from /ws/beta}
        2: {error: true, lacks: code from}
