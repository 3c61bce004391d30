description: A nested repository, worktree or submodule does not get the index of the enclosing repository.
include: [../_codegraph.yaml]
plugins: [../../plugins/codegraph-project]
files:
  alpha/vendor/.git: {dir: true}
  alpha/worktree/.git: "gitdir: ../.git/worktrees/worktree\n"
  alpha/worktree/src: {dir: true}
steps:
  - open: {session: a, cwd: alpha/vendor}
  - turn: {}
  - expect: &none
      offered: {lacks: [mcp__codegraph__codegraph_explore]}
      spawned: {codegraph: 0}
  - open: {session: b, cwd: alpha/worktree/src}
  - turn: {session: b}
  - expect: *none
