description: The warning has the end of a long stderr, not all of it.
plugins: [../../plugins/codegraph-project]
files:
  alpha/.codegraph/codegraph.db: ""
programs:
  codegraph: {stderr: {repeat: "trace line {n};\n", times: 5000}, exit: 1}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - expect:
      logs: {level: warn, has: trace line 5000;, lacks: trace line 1;, count: 1}
