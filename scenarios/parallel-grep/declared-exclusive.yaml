description: A grep that has its own isConcurrencySafe keeps it, even if it returns false.
include: [../_search.yaml]
plugins:
  - {path: ../_plugins/own-grep.js, config: {exclusive: true}}
  - ../../plugins/parallel-search
steps:
  - open: {session: a, cwd: app}
  - turn:
      calls:
        - grep: {pattern: alpha}
        - grep: {pattern: beta}
        - glob: {pattern: "*.txt"}
        - glob: {pattern: "*.md"}
  - expect:
      order: C1 R1 C2 R2 C3 C4 R3 R4
      logs: {level: warn, count: 0}
