description: The tool is offered in the minimal preset, and after a preset switch.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha, preset: minimal}
  - turn: {calls: &ask [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect: &served
      results:
        1: {is: code from /ws/alpha}
  - open: {session: b, cwd: alpha}
  - preset: {session: b, to: minimal}
  - turn: {session: b, calls: *ask}
  - expect: *served
