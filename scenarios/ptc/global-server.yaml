description: Under ptc, a globally configured CodeGraph is hidden from the prompt and from programs, with one warning.
hosts: ">=0.4.1"
include: [../_codegraph.yaml]
plugins: [../_plugins/global-codegraph.js, ../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: plain, preset: ptc}
  - turn: {calls: &call [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect: &hidden
      prompt: {lacks: Explores the global project}
      results: {1: {error: true, lacks: code from}}
      logs: {level: warn, count: 1}
  - open: {session: b, cwd: alpha, preset: ptc}
  - turn: {session: b, calls: *call}
  - expect:
      results: {1: {is: code from /ws/alpha}}
  - remove: alpha/.codegraph
  - turn: {session: b, calls: *call}
  - expect: *hidden
  - unload: codegraph-project
  - turn: {session: a, calls: *call}
  - expect:
      results: {1: {is: code from the global project}}
