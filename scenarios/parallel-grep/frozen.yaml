description: A frozen grep causes one warning for all sessions and steps, and globs still overlap.
include: [../_search.yaml]
plugins:
  - {path: ../_plugins/own-grep.js, config: {frozen: true}}
  - ../../plugins/parallel-search
steps:
  - open: {session: a, cwd: app}
  - open: {session: b, cwd: app}
  - turn: {session: a}
  - turn:
      session: b
      calls:
        - grep: {pattern: alpha}
        - glob: {pattern: "*.txt"}
        - glob: {pattern: "*.md"}
  - expect:
      order: C1 R1 C2 C3 R2 R3
      logs: {level: warn, has: grep, count: 1}
