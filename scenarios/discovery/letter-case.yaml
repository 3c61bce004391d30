description: Where the file system ignores case, two spellings of a project share one server.
platform: darwin
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: ALPHA}
  - open: {session: b, cwd: alpha}
  - turn: {session: a, calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
      spawned: {codegraph: 1}
