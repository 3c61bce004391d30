description: Steps within watchIntervalMs of the last index lookup do not repeat it, but the next message does.
include: [../_codegraph.yaml]
plugins: [{path: ../../plugins/codegraph-project, config: {watchIntervalMs: 60000}}]
shell:
  codegraph init: {write: {.codegraph/codegraph.db: ""}}
steps:
  - open: {session: a, cwd: plain}
  - turn: {calls: [bash: {command: codegraph init, description: Index}]}
  - expect:
      spawned: {codegraph: 0}
  - turn: {}
  - wait: 1s
  - expect:
      spawned: {codegraph: 1}
