description: Under ptc, a CodeGraph that is configured in the preset is hidden, although DSH lists only run_code.
hosts: ">=0.4.1"
include: [../_codegraph.yaml]
plugins: [{path: ../_plugins/global-codegraph.js, in: ptc}, ../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: plain, preset: ptc}
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      prompt: {lacks: mcp__codegraph__codegraph_explore}
      results: {1: {error: true, lacks: code from}}
      logs: {level: warn, count: 1}
