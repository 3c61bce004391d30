description: Twelve greps run ten at a time.
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app}
  - turn:
      calls: [&grep {grep: {pattern: alpha}}, *grep, *grep, *grep, *grep, *grep, *grep, *grep, *grep, *grep, *grep, *grep]
  - expect:
      peak: 10
      elapsed: 20ms
      results:
        12: {has: "Line 1: alpha"}
