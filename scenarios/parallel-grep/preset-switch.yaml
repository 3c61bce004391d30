description: A session that switches from the minimal preset to the standard one gets parallel searches.
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app, preset: minimal}
  - preset: {to: standard}
  - turn: {calls: [grep: {pattern: alpha}, glob: {pattern: "*.txt"}]}
  - expect: {order: C1 C2 R1 R2, peak: 2}
