description: A server that responds with protocol version 2024-11-05, as CodeGraph does, is accepted, and its instructions are not in the prompt.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph: {mcp: {protocolVersion: 2024-11-05, instructions: Always explore first.}}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
      prompt: {lacks: Always explore first.}
      logs: {level: warn, count: 0}
