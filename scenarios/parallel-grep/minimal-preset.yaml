description: A session whose preset has no grep or glob opens and runs turns with no error and no warning.
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app, preset: minimal}
  - turn: {}
  - expect:
      ended: completed
      offered: {lacks: [grep, glob]}
      logs: [{level: warn, count: 0}, {level: error, count: 0}]
