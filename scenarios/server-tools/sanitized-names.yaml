description: Names use serverName, and DSH's own rule if they are too long or have invalid characters.
plugins: [{path: ../../plugins/codegraph-project, config: {serverName: cg}}]
files:
  alpha/.codegraph/codegraph.db: ""
programs:
  codegraph:
    mcp:
      tools:
        explore: {reply: explored}
        find.symbol: {reply: found}
        list_every_caller_and_callee_of_a_symbol_in_the_whole_project: {reply: listed}
steps:
  - open: {session: a, cwd: alpha}
  - turn:
      calls:
        - mcp__cg__explore: {}
        - mcp__cg__find_symbol_9c56a975d6a9: {}
        - mcp__cg__list_every_caller_and_callee_of_a_symbol_i_7584d4a7c9a5: {}
  - expect:
      results: {1: {is: explored}, 2: {is: found}, 3: {is: listed}}
