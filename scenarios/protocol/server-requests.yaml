description: The client responds to a ping with an empty result, and to an unknown request with error -32601.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph:
    mcp:
      tools:
        send_ping: {request: ping, reply: "{response}"}
        send_unknown: {request: {method: example/unknown, params: {value: 1}}, reply: "{response}"}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {calls: [mcp__codegraph__send_ping: {}, mcp__codegraph__send_unknown: {}]}
  - expect:
      results:
        1: {is: '{"result":{}}'}
        2: {has: ['{"error":', '"code":-32601'], error: false}
