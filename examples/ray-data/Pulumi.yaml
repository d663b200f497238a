name: word-count
description: A Ray Data job on a cluster of its own
runtime: python
config:
  raycomponents:rayJobs:
    value:
      count:
        entrypoint: python count.py
        workingDir: ./src
        wait: true
        cluster:
          rayVersion: 2.61.0
          head: {rayStartParams: {num-cpus: 0}}
          workerGroups:
            cpu: {replicas: 1, maxReplicas: 2}
