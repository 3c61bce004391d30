# Adds a read-only tool that takes longer than any scenario runs.
include: [../_codegraph.yaml]
programs:
  codegraph:
    mcp:
      tools:
        slow: {takes: 20m, annotations: {readOnlyHint: true}, reply: at last}
