description: With a small cap, the notice with the spill file's path is much of what is kept.
snapshot: false
plugins:
  - path: "@deepseek-ai/dsh-spill-policy"
    config: {maxInlineBytes: 400}
files:
  app/notes.txt: {repeat: "needle {n}\n", times: 100}
steps:
  - open: {session: a, cwd: app}
  - turn: {calls: [grep: {pattern: needle}]}
  - expect:
      results:
        1: {has: "Full formatted result stored at"}
