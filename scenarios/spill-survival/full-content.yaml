description: The spill files of a parallel grep and glob contain what the results omit.
plugins: [../../plugins/parallel-search]
include: [_many-files.yaml]
files:
  app/big.txt: {repeat: "needle {n}\n", times: 300}
steps:
  - open: {session: a, cwd: app, preset: standard}  # DSH does not spill the result of a nested call under ptc.
  - turn:
      calls:
        - grep: {pattern: needle}
        - glob: {pattern: "*.md"}
  - expect:
      peak: 2
      spilled:
        - grep-results.txt: {has: "Line 300: needle 300"}
        - glob-results.txt: {has: [001.md, 101.md]}
      results:
        1: {has: Full grep result stored at, lacks: needle 300}
        2: {has: [Showing 100 of 101 paths, Full sorted result stored at]}
