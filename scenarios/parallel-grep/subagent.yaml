description: A subagent's searches overlap, although its parent has never run a turn.
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app}
  - open: {session: child, parent: a}
  - turn: {session: child, calls: [grep: {pattern: alpha}, glob: {pattern: "*.txt"}]}
  - expect: {order: C1 C2 R1 R2, peak: 2}
