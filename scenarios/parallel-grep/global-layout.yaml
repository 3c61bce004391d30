description: Searches overlap where DSH registers them globally, as the headless profile does, until the plugin is unloaded.
hosts: "<0.2.2"
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
settings: {layout: global}
steps:
  - open: {session: a, cwd: app}
  - turn: {calls: &two [grep: {pattern: alpha}, glob: {pattern: "*.txt"}]}
  - expect: {order: C1 C2 R1 R2, peak: 2}
  - unload: parallel-search
  - turn: {calls: *two}
  - expect: {order: C1 R1 C2 R2, peak: 1}
