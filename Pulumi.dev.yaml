# A Ray cluster and an MPI job that fit on a laptop. `make demo` runs this stack.
config:
  raycomponents:namespace: raycomponents-dev
  raycomponents:createNamespace: true
  raycomponents:rayClusters:
    demo:
      image: rayproject/ray:2.61.0
      # Small requests let more pods fit than there are cores.
      resources: {requests: {cpu: 100m, memory: 512Mi}}
      head: {cpu: 2, memory: 3Gi, rayStartParams: {num-cpus: 0}}
      workerGroups:
        cpu: {replicas: 2, cpu: 1, memory: 1Gi}
  raycomponents:mpiJobs:
    hello:
      image: mpioperator/openmpi:v0.6.0
      command: [mpirun, sh, -c, 'echo "rank $OMPI_COMM_WORLD_RANK of $OMPI_COMM_WORLD_SIZE on $(hostname)"']
      slotsPerWorker: 2
      worker: {replicas: 2}
