- insert:
    - id: codegraph-project
      name: '@dsh-sim/codegraph-project'
