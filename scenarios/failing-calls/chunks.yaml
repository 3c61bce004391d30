description: Output that arrives one byte at a time is reassembled, also inside a UTF-8 character.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  codegraph:
    chunk: 1
    mcp: {tools: {codegraph_explore: {description: 探索, reply: "中文 🙂\n{input}"}}}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: one}, mcp__codegraph__codegraph_explore: {query: two}]}
  - expect:
      offered: {schema: {mcp__codegraph__codegraph_explore: {has: 探索}}}
      results:
        1: {has: ["中文 🙂\n", one], lacks: "\uFFFD"}
        2: {has: ["中文 🙂\n", two], lacks: "\uFFFD"}
