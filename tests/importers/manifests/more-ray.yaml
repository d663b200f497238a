# The first RayCluster API, a service and a schedule.
apiVersion: ray.io/v1alpha1
kind: RayCluster
metadata:
  name: first
spec:
  rayVersion: 2.61.0
  autoscalingEnabled: false
  headNodeSpec:
    serviceType: ClusterIP
    params: {dashboard-host: 0.0.0.0, num-cpus: "0"}
    template: &pod
      spec:
        containers:
          - name: node
            image: sandbox.local/ray:1
            resources:
              requests: {cpu: 20m, memory: 64Mi}
              limits: {cpu: "2", memory: 4Gi}
  workerNodeSpec:
    - groupName: cpu
      replicas: 1
      minReplicas: 0
      maxReplicas: 2
      params: {node-ip-address: $MY_POD_IP, block: "true"}
      template: *pod
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  hello.py: |
    from ray import serve

    @serve.deployment(ray_actor_options={"num_cpus": 0})
    def hello(request):
        return "hello"

    app = hello.bind()
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: api
spec:
  serveConfigV2: |
    applications:
      - name: hello
        import_path: hello:app
    target_capacity: 100.0
  rayClusterConfig:
    headGroupSpec:
      template:
        spec:
          containers:
            - name: ray-head
              image: sandbox.local/ray:1
              env:
                - {name: PYTHONPATH, value: /app}
              resources:
                requests: {cpu: 20m, memory: 64Mi}
                limits: {cpu: "2", memory: 4Gi}
              volumeMounts:
                - {name: app, mountPath: /app}
          volumes:
            - name: app
              configMap: {name: app}
---
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: yearly
spec:
  schedule: "0 3 29 2 *"
  jobTemplate:
    entrypoint: echo leap
    shutdownAfterJobFinishes: true
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers:
              - name: ray-head
                image: sandbox.local/ray:1
                resources:
                  requests: {cpu: 20m, memory: 64Mi}
