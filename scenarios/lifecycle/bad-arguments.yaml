description: Arguments given as one string fail the load, with a message that names the field.
plugins: [{path: ../../plugins/codegraph-project, config: {codegraphArgs: serve --mcp}}]
steps:
  - open: {session: a}
findings: [{rule: load-failed, has: codegraphArgs}]
