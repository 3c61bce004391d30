description: Edits never overlap each other, and one that fails is still a barrier.
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app}
  - turn:
      calls:
        - read: {file_path: notes.txt}
        - edit: {file_path: notes.txt, old_string: alpha, new_string: delta}
        - edit: {file_path: notes.txt, old_string: alpha, new_string: omega}
        - grep: {pattern: delta}
        - grep: {pattern: omega}
  - expect:
      order: C1 R1 C2 R2 C3 R3! C4 C5 R4 R5
      files:
        app/notes.txt: {is: "delta\nbeta\ngamma\n"}
