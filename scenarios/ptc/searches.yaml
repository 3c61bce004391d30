description: Under ptc, searches overlap, and an edit is a barrier.
hosts: ">=0.4.1"
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app, preset: ptc}
  - turn:
      calls:
        - grep: {pattern: alpha}
        - glob: {pattern: "*.txt"}
        - edit: {file_path: notes.txt, old_string: alpha, new_string: delta}
        - grep: {pattern: alpha}
        - grep: {pattern: delta}
  - expect:
      order: C1 C2 R1 R2 C3 R3 C4 C5 R4 R5
      results: {4: {is: No matches found}, 5: {has: delta}}
      logs: {level: warn, count: 0}
