# Two indexed projects, and a CodeGraph that exits before its handshake.
files:
  alpha/.codegraph/codegraph.db: ""
  beta/.codegraph/codegraph.db: ""
programs:
  codegraph: {stderr: "database is locked\n", exit: 73}
