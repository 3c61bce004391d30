description: On every version, a grep without a declaration overlaps after a load and a reload, and is restored by the unload.
include: [../_search.yaml]
plugins:
  - {path: ../_plugins/own-grep.js, config: {}}
  - {path: ../../plugins/parallel-search, loaded: false}
steps:
  - open: {session: a, cwd: app}
  - turn: {calls: &two [grep: {pattern: alpha}, grep: {pattern: beta}]}
  - expect: &sequential {order: C1 R1 C2 R2, peak: 1}
  - load: parallel-search
  - turn: {calls: *two}
  - expect: &parallel {order: C1 C2 R1 R2, peak: 2}
  - reload: parallel-search
  - turn: {calls: *two}
  - expect: *parallel
  - unload: parallel-search
  - turn: {calls: *two}
  - expect: *sequential
