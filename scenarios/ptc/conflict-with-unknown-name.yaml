description: Under ptc, a conflicting tool with a name that CodeGraph does not have yet is denied, and hidden from the next message on.
hosts: ">=0.4.1"
include: [../_codegraph.yaml]
plugins:
  - {path: ../_plugins/other-tool.js, in: ptc, config: {name: mcp__codegraph__future_tool}}
  - ../../plugins/codegraph-project
steps:
  - open: {session: a, cwd: plain, preset: ptc}
  - turn: {calls: [mcp__codegraph__future_tool: {}]}
  - expect:
      results: {1: {error: true, lacks: other result}}
      logs: {level: warn, count: 1}
  - turn: {}
  - expect:
      offered: {lacks: [mcp__codegraph__future_tool]}
