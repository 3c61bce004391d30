description: DSH rejects a second grep in the global layer, and the original still runs in parallel.
include: [../_search.yaml]
settings: {layout: global}
plugins: [../_plugins/second-grep.js, ../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app}
  - turn: {calls: [grep: {pattern: alpha}, glob: {pattern: "*.txt"}]}
  - expect:
      order: C1 C2 R1 R2
      logs: {level: warn, has: tool "grep" is already registered, count: 1}
