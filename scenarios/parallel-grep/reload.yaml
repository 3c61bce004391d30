description: Searches overlap after a reload, and run sequentially in old and new sessions after the last unload.
hosts: "<0.2.2"
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app}
  - turn: {calls: &two [grep: {pattern: alpha}, glob: {pattern: "*.txt"}]}
  - reload: parallel-search
  - turn: {calls: *two}
  - expect: {peak: 2}
  - unload: parallel-search
  - open: {session: b, cwd: app}
  - turn: {session: a, calls: *two}
  - expect: {peak: 1}
  - turn: {session: b, calls: *two}
  - expect: {peak: 1}
