description: Under ptc, a grep without a declaration overlaps while the plugin is loaded, and is restored by the unload.
hosts: ">=0.4.1"
include: [../_search.yaml]
plugins: [{path: ../_plugins/own-grep.js, config: {}}, ../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app, preset: ptc}
  - turn: {calls: &two [grep: {pattern: alpha}, grep: {pattern: beta}]}
  - expect: {order: C1 C2 R1 R2, peak: 2}
  - unload: parallel-search
  - turn: {calls: *two}
  - expect: {order: C1 R1 C2 R2, peak: 1}
