description: From 0.2.3 on, DSH itself runs searches in parallel, and still does after the plugin is unloaded.
hosts: ">=0.2.3"
include: [../_search.yaml]
plugins: [../../plugins/parallel-search]
steps:
  - open: {session: a, cwd: app}
  - turn: {calls: &two [grep: {pattern: alpha}, glob: {pattern: "*.txt"}]}
  - expect: {peak: 2}
  - unload: parallel-search
  - turn: {calls: *two}
  - expect:
      peak: 2
      logs: {level: warn, count: 0}
