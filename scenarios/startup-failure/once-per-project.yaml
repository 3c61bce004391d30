description: Three sessions in one project give one warning with the exit code, and a second project gives its own.
include: [_broken.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: b, cwd: alpha}
  - open: {session: c, cwd: alpha}
  - turn: {session: a}
  - wait: 3s
  - turn: {session: b}
  - wait: 3s
  - turn: {session: c}
  - wait: 1s
  - expect:
      logs: [{level: warn, count: 1}, {level: warn, has: ["73", database is locked], count: 1}]
  - open: {session: d, cwd: beta}
  - turn: {session: d}
  - expect:
      logs: {level: warn, count: 2}
