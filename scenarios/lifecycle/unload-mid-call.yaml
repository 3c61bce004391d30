description: Unloading fails a call in progress, and the turn continues.
include: [../failing-calls/_slow.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - together:
      - [turn: {calls: [mcp__codegraph__slow: {}]}]
      - [wait: 200ms, unload: codegraph-project]
  - expect: {ended: completed, order: C1 R1!, elapsed: {max: 5s}}
