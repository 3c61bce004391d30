description: The next message's first request has the new server's tools, and none that only the old one had.
hosts: [0.2.1]
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - install:
      codegraph: {takes: 300ms, mcp: {tools: {codegraph_search: {reply: "found in {cwd}"}}}}
  - cd: {to: beta}
  - turn: {calls: [mcp__codegraph__codegraph_search: {}]}
  - expect:
      offered: {has: [mcp__codegraph__codegraph_search], lacks: [mcp__codegraph__codegraph_explore]}
      results:
        1: {is: found in /ws/beta}
