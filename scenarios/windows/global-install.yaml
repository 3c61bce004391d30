description: On Windows the plugin runs the node.exe and entry script behind npm's codegraph.cmd.
include: [_npm.yaml]
plugins: [../../plugins/codegraph-project]
files:
  C:/npm/node_modules/@colbymchenry/codegraph/npm-shim.js: ""
  C:/npm/node_modules/@colbymchenry/codegraph/node_modules/@colbymchenry/codegraph-win32-x64/lib/dist/bin/codegraph.js: ""
programs:
  C:/npm/node_modules/@colbymchenry/codegraph/node_modules/@colbymchenry/codegraph-win32-x64/node.exe:
    mcp: {tools: {codegraph_explore: {reply: "{args} in {cwd}"}}}
steps:
  - open: {session: a, cwd: ALPHA}
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1:
          has:
            - --liftoff-only --disable-warning=ExperimentalWarning --max-semi-space-size=16
            - 'codegraph-win32-x64\lib\dist\bin\codegraph.js serve --mcp in C:\ws\alpha'
