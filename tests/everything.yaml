# One of everything. tests/golden.json pins what it becomes.
namespace: ml
secrets: {hf: a-secret-value}
rayClusters:
  train:
    image: rayproject/ray:2.61.0
    env: {MODE: fast, HF_TOKEN: {configSecret: hf}}
    serviceAccount: {annotations: {example.com/role: trainer}}
    imagePullSecrets: [registry]
    ingress: {host: ray.example.com, path: /ray}
    gcsFaultTolerance: {volume: {}}
    podMonitor: {}
    workerGroups:
      cpu: {replicas: 2, maxReplicas: 10, cpu: 4, memory: 8Gi, nodeService: {ports: {app: 9000}}}
      gpu: {replicas: 0, maxReplicas: 4, cpu: 4, memory: 16Gi, gpu: 1}
rayJobs:
  etl: {entrypoint: python etl.py, workingDir: tests/code, clusterName: train, runtimeEnv: {env_vars: {T: {configSecret: hf}}}}
  own: {entrypoint: python etl.py, cluster: {rayVersion: 2.61.0, workerGroups: {cpu: {}}}, keepOnFailureSeconds: 60}
  nightly: {entrypoint: python etl.py, cluster: {rayVersion: 2.61.0}, schedule: 0 3 * * *}
rayServices:
  api:
    cluster: {rayVersion: 2.61.0, env: {HF_TOKEN: {configSecret: hf}}, workerGroups: {cpu: {}}}
    workingDir: tests/code
    serveConfig: {applications: [{import_path: "main:app", args: {key: {configSecret: hf}}}]}
    ingress: {host: api.example.com}
mpiJobs:
  pi:
    image: mpioperator/mpi-pi:openmpi
    command: [mpirun, /home/mpiuser/pi]
    workingDir: tests/code
    env: {HF_TOKEN: {configSecret: hf}}
    worker: {replicas: 4}
