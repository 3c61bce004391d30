description: After a retry succeeds every session gets the tool, and a later failure is reported again.
include: [_broken.yaml]
plugins: [../../plugins/codegraph-project]
steps:
  - open: {session: a, cwd: alpha}
  - open: {session: b, cwd: alpha}
  - turn: {session: a}
  - install:
      codegraph: {mcp: {tools: {codegraph_explore: {reply: "code from {cwd}"}}}}
  - wait: 3s
  - turn: {session: a}
  - wait: 1s
  - turn: {session: b, calls: &ask [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha}
  - install:
      codegraph: {stderr: "disk is full\n", exit: 1}
  - kill: {program: codegraph}
  - wait: 1s
  - turn: {session: b, calls: *ask}
  - expect:
      results:
        1: {error: true}
      logs: [{level: warn, count: 2}, {level: warn, has: disk is full, count: 1}]
