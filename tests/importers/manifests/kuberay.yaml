# A cluster, a job with a cluster of its own, and the job's script.
apiVersion: v1
kind: ConfigMap
metadata:
  name: scripts
data:
  count.py: |
    import os, ray
    ray.init()
    print("counted", ray.get(ray.remote(lambda: os.environ["GREETING"]).remote()))
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: solo
spec:
  enableInTreeAutoscaling: false
  headGroupSpec:
    template:
      spec:
        containers:
          - name: ray-head
            image: sandbox.local/ray:1
            resources:
              requests: {cpu: 20m, memory: 64Mi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: count
spec:
  entrypoint: python /scripts/count.py
  runtimeEnvYAML: |
    env_vars:
      MODE: "1"
  rayClusterSpec:
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
        include-log-monitor: "true"
        disable-usage-stats: "true"
      template:
        spec:
          containers:
            - name: ray-head
              image: sandbox.local/ray:1
              ports:
                - {name: dashboard, containerPort: 8265}
              resources:
                requests: {cpu: 20m, memory: 64Mi}
                limits: {cpu: "2", memory: 4Gi}
              volumeMounts:
                - {name: scripts, mountPath: /scripts}
          volumes:
            - name: scripts
              configMap: {name: scripts}
    workerGroupSpecs:
      - groupName: small
        replicas: 1
        minReplicas: 1
        maxReplicas: 3
        rayStartParams:
          resources: '"{\"slot\": 2}"'
        template:
          spec:
            containers:
              - name: ray-worker
                image: sandbox.local/ray:1
                command: [bash, -c]
                args: ["export GREETING='hello $(WHO)'; $KUBERAY_GEN_RAY_START_CMD"]
                env:
                  - {name: ROLE, value: worker}
                  - {name: WHO, value: small $(ROLE)}
                resources:
                  requests: {cpu: 20m, memory: 64Mi}
                  limits: {cpu: "1", memory: 2Gi}
