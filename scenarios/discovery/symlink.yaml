description: A symlink to a project, or to one of its subdirectories, resolves to the same server.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
files:
  link: {symlink: alpha}
  beta/borrowed: {symlink: alpha/src}
steps:
  - open: {session: a, cwd: link}
  - open: {session: b, cwd: alpha}
  - open: {session: c, cwd: beta/borrowed}
  - turn: {session: c, calls: [mcp__codegraph__codegraph_explore: {query: main}]}
  - expect:
      results:
        1: {is: code from /ws/alpha, lacks: beta}
      spawned: {codegraph: 1}
