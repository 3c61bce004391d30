description: Of two parallel greps in the global layout, only the one with more than 250 matches spills.
plugins: [../../plugins/parallel-search]
settings: {layout: global}
files:
  app/at.txt: {repeat: "needle {n}\n", times: 250}
  app/past.txt: {repeat: "needle {n}\n", times: 251}
steps:
  - open: {session: a, cwd: app, preset: standard}  # DSH does not spill the result of a nested call under ptc.
  - turn:
      calls:
        - grep: {pattern: needle, path: at.txt}
        - grep: {pattern: needle, path: past.txt}
  - expect:
      peak: 2
      spilled:
        - grep-results.txt: {has: "Line 251: needle 251"}
      results:
        1: {has: Found 250 matches, lacks: stored at}
        2: {has: Found 250 of 251 matches}
