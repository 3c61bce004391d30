description: An index that the model creates is found within the turn, after watchIntervalMs has elapsed.
include: [../_codegraph.yaml]
plugins: [{path: ../../plugins/codegraph-project, config: {watchIntervalMs: 50}}]
shell:
  codegraph init: {takes: 1s, write: {.codegraph/codegraph.db: ""}}
steps:
  - open: {session: a, cwd: plain}
  - turn:
      replies:
        - calls: [bash: {command: codegraph init, description: Index}]
        - calls: [read: {file_path: notes.txt}]
        - calls: [mcp__codegraph__codegraph_explore: {query: main}]
  - expect:
      results:
        3: {is: code from /ws/plain}
