# Two indexed repositories, one with no index, and a CodeGraph whose results name its working directory.
files:
  alpha/.git: {dir: true}
  alpha/.codegraph/codegraph.db: ""
  alpha/src/main.js: "main()\n"
  beta/.git: {dir: true}
  beta/.codegraph/codegraph.db: ""
  plain/.git: {dir: true}
  plain/notes.txt: "notes\n"
programs:
  codegraph:
    takes: 300ms
    mcp:
      tools:
        codegraph_explore:
          description: "Explores {cwd}"
          input:
            type: object
            properties: {query: {type: string}, projectPath: {type: string}}
            required: [query]
          annotations: {readOnlyHint: true}
          reply: "code from {cwd}"
