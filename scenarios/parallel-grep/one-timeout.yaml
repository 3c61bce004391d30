description: A grep that exceeds its 30 s timeout fails without affecting the concurrent ones.
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
latency: {grep: [10ms, 10m, 10ms]}
steps:
  - open: {session: a, cwd: app}
  - turn:
      calls:
        - grep: {pattern: alpha}
        - grep: {pattern: beta}
        - grep: {pattern: gamma}
  - expect:
      order: C1 C2 C3 R1 R2! R3
      elapsed: 30s
      ended: completed
      results:
        2: {is: "Error: tool call timed out after 30000ms"}
        3: {has: "Line 3: gamma"}
