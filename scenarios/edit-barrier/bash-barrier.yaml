description: A shell command runs alone, and the searches after it see what it wrote.
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
shell:
  make: {takes: 100ms, write: {built.txt: "delta\n"}}
steps:
  - open: {session: a, cwd: app}
  - turn:
      calls:
        - grep: {pattern: delta}
        - glob: {pattern: "built*"}
        - bash: {command: make, description: Build}
        - grep: {pattern: delta}
        - glob: {pattern: "built*"}
  - expect:
      order: C1 C2 R1 R2 C3 R3 C4 C5 R4 R5
      results:
        1: {is: No matches found}
        4: {has: "Line 1: delta"}
        5: {has: built.txt}
