description: The server runs in the project with DSH_CODEGRAPH_PROJECT set, as `codegraph serve --mcp` or as configured.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph:
    mcp: &echo
      tools:
        codegraph_explore: {reply: "{args} in {cwd} for {env.DSH_CODEGRAPH_PROJECT}"}
  /ws/bin/cg: {mcp: *echo}
steps:
  - open: {session: a, cwd: alpha/src}
  - turn: {calls: &ask [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: serve --mcp in /ws/alpha for /ws/alpha}
  - close: a
  - reload: {id: codegraph-project, config: {codegraphBin: /ws/bin/cg, codegraphArgs: [mcp, --quiet]}}
  - open: {session: b, cwd: beta}
  - turn: {calls: *ask}
  - expect:
      results:
        1: {is: mcp --quiet in /ws/beta for /ws/beta}
      spawned: {codegraph: 1, /ws/bin/cg: 1}
