# An example for a real cluster: an autoscaling training cluster with GPUs on spot nodes.
config:
  raycomponents:namespace: ml
  raycomponents:podSecurity: restricted
  raycomponents:presets:
    spot:
      nodeSelector: {karpenter.sh/capacity-type: spot}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      drainSeconds: 90
  raycomponents:rayClusters:
    train:
      rayVersion: 2.61.0
      serviceAccount:
        annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/trainer"}
      env:
        HF_TOKEN: {secretKeyRef: {name: hugging-face, key: token}}
      head: {cpu: 2, memory: 8Gi, rayStartParams: {num-cpus: 0}}
      ingress: {host: ray.example.com, className: nginx, tlsSecret: ray-tls}
      gcsFaultTolerance: {volume: {size: 5Gi}}
      autoscaling: {idleSeconds: 120}
      workerGroups:
        cpu: {replicas: 2, maxReplicas: 10, cpu: 4, memory: 16Gi, spill: 50Gi}
        gpu: {extends: spot, replicas: 0, maxReplicas: 4, cpu: 8, memory: 32Gi, gpu: 1}
