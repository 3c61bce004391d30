description: Searches run sequentially without the plugin, and overlap in the same session after it is loaded.
hosts: "<0.2.2"
include: [../_search.yaml]
plugins: [{path: ../../plugins/parallel-search, loaded: false}]
steps:
  - open: {session: a, cwd: app}
  - turn: {calls: &two [grep: {pattern: alpha}, glob: {pattern: "*.txt"}]}
  - expect: {order: C1 R1 C2 R2, peak: 1, elapsed: 20ms}
  - load: parallel-search
  - turn: {calls: *two}
  - expect: {order: C1 C2 R1 R2, peak: 2, elapsed: 10ms}
