description: If the shim's target is not found, one warning gives the settings to paste, and such settings work.
include: [_npm.yaml]
plugins: [../../plugins/codegraph-project]
programs:
  C:/codegraph/node.exe:
    mcp: {tools: {codegraph_explore: {reply: "{args}"}}}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {}
  - expect:
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      logs: {level: warn, has: [codegraphBin, node.exe, codegraphArgs], count: 1}
  - reload:
      id: codegraph-project
      config: {codegraphBin: 'C:\codegraph\node.exe', codegraphArgs: ['C:\codegraph\codegraph.js', serve, --mcp]}
  - wait: 1s
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: 'C:\codegraph\codegraph.js serve --mcp'}
