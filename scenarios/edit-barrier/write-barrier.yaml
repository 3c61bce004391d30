description: A write waits for the searches before it, and the searches after it find the new file.
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app}
  - turn:
      calls:
        - glob: {pattern: "*.md"}
        - grep: {pattern: delta}
        - write: {file_path: new.md, content: "delta\n"}
        - glob: {pattern: "*.md"}
        - grep: {pattern: delta}
  - expect:
      order: C1 C2 R1 R2 C3 R3 C4 C5 R4 R5
      results:
        1: {is: No files found}
        2: {is: No matches found}
        4: {has: new.md}
        5: {has: "Line 1: delta"}
