description: A grep that fails does not affect the concurrent ones.
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app}
  - turn:
      calls:
        - grep: {pattern: alpha}
        - grep: {pattern: "(unclosed"}
        - grep: {pattern: gamma}
  - expect:
      order: C1 C2 C3 R1 R2! R3
      ended: completed
      results:
        1: {has: "Line 1: alpha"}
        2: {has: pattern rejected by ripgrep, error: true}
        3: {has: "Line 3: gamma"}
