description: After a cd, the tool is described by the new project's server.
hosts: ">=0.2.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - expect:
      offered: {schema: {mcp__codegraph__codegraph_explore: {has: Explores /ws/alpha}}}
  - cd: {to: beta}
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      offered: {request: 2, schema: {mcp__codegraph__codegraph_explore: {has: Explores /ws/beta}}}
