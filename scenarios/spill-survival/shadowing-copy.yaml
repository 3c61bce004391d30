description: A copy that shadows grep runs in parallel too, but silently loses the spill file.
plugins: [../_plugins/copied-grep.js]
files:
  app/big.txt: {repeat: "needle {n}\n", times: 300}
steps:
  - open: {session: a, cwd: app, preset: standard}  # DSH does not spill the result of a nested call under ptc.
  - turn:
      calls:
        - grep: {pattern: needle}
        - grep: {pattern: needle 7$}
  - expect:
      peak: 2
      spilled: []
      results:
        1: {has: The complete result could not be saved, error: false}
findings: [{rule: spill-lost, plugin: copied-grep}]
