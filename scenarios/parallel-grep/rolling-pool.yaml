description: A finished grep frees its slot immediately, and results are still logged in call order.
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
settings: {maxParallelToolCalls: 2}
latency: {grep: [300ms, 10ms]}
steps:
  - open: {session: a, cwd: app, preset: standard}  # maxParallelToolCalls does not limit nested calls under ptc.
  - turn:
      calls:
        - grep: {pattern: alpha}
        - grep: {pattern: beta}
        - grep: {pattern: gamma}
  - expect: {order: C1 C2 C3 R1 R2 R3, peak: 2, elapsed: 300ms}
