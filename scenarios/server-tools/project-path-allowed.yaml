description: With allowOtherProjects, projectPath is offered and forwarded to the server.
include: [../_codegraph.yaml]
plugins: [{path: ../../plugins/codegraph-project, config: {allowOtherProjects: true}}]
programs:
  codegraph: {mcp: {tools: {codegraph_explore: {reply: "asked {input}"}}}}
steps:
  - open: {session: a, cwd: alpha}
  - turn:
      calls:
        - mcp__codegraph__codegraph_explore: {query: main, projectPath: ../beta}
  - expect:
      offered: {schema: {mcp__codegraph__codegraph_explore: {has: projectPath}}}
      results:
        1: {has: [main, ../beta], error: false}
