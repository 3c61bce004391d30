- insert:
    - id: parallel-search
      name: '@dsh-sim/parallel-search'
