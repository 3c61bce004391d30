description: In a local npm install, the shim is in .bin and the platform package is a sibling.
platform: win32
env: {PATH: 'C:\tools\node_modules\.bin'}
plugins: [../../plugins/codegraph-project]
files:
  alpha/.codegraph/codegraph.db: ""
  C:/tools/node_modules/@colbymchenry/codegraph/npm-shim.js: ""
  C:/tools/node_modules/@colbymchenry/codegraph-win32-x64/lib/dist/bin/codegraph.js: ""
programs:
  codegraph.cmd: {}
  C:/tools/node_modules/@colbymchenry/codegraph-win32-x64/node.exe:
    mcp: {tools: {codegraph_explore: {reply: "code from {cwd}"}}}
steps:
  - open: {session: a, cwd: alpha}
  - turn: {calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: 'code from C:\ws\alpha'}
