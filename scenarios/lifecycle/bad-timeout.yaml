description: A timeout of zero fails the load, with a message that names the field.
plugins: [{path: ../../plugins/codegraph-project, config: {toolCallTimeoutMs: 0}}]
steps:
  - open: {session: a}
findings: [{rule: load-failed, has: toolCallTimeoutMs}]
