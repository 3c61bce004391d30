description: Loading while a session without grep is open succeeds, and unloading restores the other session's grep.
hosts: "<0.2.2"
include: [../_search.yaml]
plugins: [{path: ../../plugins/parallel-search, loaded: false}]
steps:
  - open: {session: a, cwd: app}
  - open: {session: b, cwd: app, preset: minimal}
  - load: parallel-search
  - turn: {session: b}
  - turn: {session: a, calls: &two [grep: {pattern: alpha}, glob: {pattern: "*.txt"}]}
  - expect: {peak: 2}
  - unload: parallel-search
  - turn: {session: a, calls: *two}
  - expect: {peak: 1}
