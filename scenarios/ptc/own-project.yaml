description: Under ptc, each session's first request declares its own project's tool, and read-only calls overlap.
hosts: ">=0.4.1"
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha, preset: ptc}
  - open: {session: b, cwd: beta, preset: ptc}
  - open: {session: c, cwd: plain, preset: ptc}
  - turn: {session: a, calls: &calls [mcp__codegraph__codegraph_explore: {query: one}, mcp__codegraph__codegraph_explore: {query: two}]}
  - expect:
      prompt: {has: [mcp__codegraph__codegraph_explore, Explores /ws/alpha], lacks: projectPath}
      peak: 2
      results: {1: {is: code from /ws/alpha}, 2: {is: code from /ws/alpha}}
  - turn: {session: b, calls: *calls}
  - expect:
      results: {1: {is: code from /ws/beta}}
  - turn: {session: c, calls: *calls}
  - expect:
      prompt: {lacks: mcp__codegraph__codegraph_explore}
      results: {1: {error: true, lacks: code from}}
      logs: {level: warn, count: 0}
