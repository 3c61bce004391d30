description: From 0.2.3 on, globally registered searches overlap before the plugin is loaded, while it is, and after it is unloaded.
hosts: ">=0.2.3"
include: [../_search.yaml]
plugins: [{path: ../../plugins/parallel-search, loaded: false}]
settings: {layout: global}
steps:
  - open: {session: a, cwd: app}
  - turn: {calls: &two [grep: {pattern: alpha}, glob: {pattern: "*.txt"}]}
  - expect: &parallel {order: C1 C2 R1 R2, peak: 2}
  - load: parallel-search
  - turn: {calls: *two}
  - expect: *parallel
  - unload: parallel-search
  - turn: {calls: *two}
  - expect: *parallel
