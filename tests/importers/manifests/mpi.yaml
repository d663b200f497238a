apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: kubeflow
spec:
  slotsPerWorker: 2
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: sandbox.local/mpi:openmpi4
              command: [mpirun, -n, $(RANKS)]
              args: [sh, -c, "echo rank on `hostname` with `cat /tmp/prepared`"]
              env:
                - {name: RANKS, value: "2"}
    Worker:
      replicas: 1
      template:
        spec:
          containers:
            - name: worker
              image: sandbox.local/mpi:openmpi4
              command: [sh, -c, "echo data > /tmp/prepared && /usr/sbin/sshd -De"]
              readinessProbe:
                tcpSocket: {port: 22}
---
apiVersion: batch.test.bdap.com/v1
kind: MPIJob
metadata:
  name: bdap
spec:
  numWorkers: 2
  launcherTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: launcher
          image: sandbox.local/mpi:openmpi4
          command: [sh, -c, "mpirun --hostfile $OMPI_MCA_orte_default_hostfile hostname"]
  workerTemplate:
    spec:
      containers:
        - name: worker
          image: sandbox.local/mpi:openmpi4
          args: [sleep, infinity]
