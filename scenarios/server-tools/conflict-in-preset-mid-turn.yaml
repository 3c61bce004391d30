description: A CodeGraph that a preset registers during a turn never answers a call.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project, {path: ../_plugins/global-codegraph.js, in: standard, loaded: false}]
latency: {read: 100ms}
steps:
  - open: {session: a, cwd: plain, preset: standard}
  - together:
      - [turn: {replies: [calls: [read: {file_path: notes.txt}], calls: [mcp__codegraph__codegraph_explore: {query: main}]]}]
      - [wait: 50ms, load: global-codegraph]
  - expect:
      results:
        2: {error: true, lacks: code from}
      logs: {level: warn, count: 1}
