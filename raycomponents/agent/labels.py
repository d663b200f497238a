"""The labels and annotations by which components, helper pods and the command line find each other's objects."""

MANAGED_BY = "app.kubernetes.io/managed-by"
MANAGER = "raycomponents"

# On every object and pod: the entry that it belongs to.
KIND = "raycomponents/kind"
NAME = "raycomponents/name"
# On workloads and pods: head, worker, launcher, or the name of a helper.
ROLE = "raycomponents/role"
# On Ray nodes. Floor pods belong to a StatefulSet; burst pods are made by the autoscaler.
POOL = "raycomponents/pool"
FLOOR = "floor"
BURST = "burst"
NODE_TYPE = "raycomponents/node-type"
REVISION = "raycomponents/revision"
# On a Ray cluster's own helpers. It stands in for ray.io/cluster, which monitors take to mean a Ray node.
HELPS = "raycomponents/helps"
# On helpers that a shared cluster's NetworkPolicy must let in.
CLIENT_OF = "raycomponents/client-of"

RAY_CLUSTER = "ray.io/cluster"
RAY_GROUP = "ray.io/group"
RAY_NODE_TYPE = "ray.io/node-type"
MPI_JOB = "training.kubeflow.org/job-name"
MPI_ROLE = "training.kubeflow.org/job-role"
POD_NAME = "statefulset.kubernetes.io/pod-name"
JOB = "batch.kubernetes.io/job-name"
QUEUE = "kueue.x-k8s.io/queue-name"
POD_GROUP = "kueue.x-k8s.io/pod-group-name"

# Annotations.
GANG_IS_SERVING = "kueue.x-k8s.io/pod-group-serving"
GANG_IS_RETRIABLE = "kueue.x-k8s.io/retriable-in-group"
STACK = "raycomponents/stack"
BOUNDS = "raycomponents/bounds"
TAGS = "raycomponents/tags"
# On a run's record, the ConfigMap <name>-run: the supervisor's state as JSON, and a request to stop.
RUN_STATE = "raycomponents/run"
STOP = "raycomponents/stop"


def entry(kind: str, name: str) -> dict[str, str]:
    return {KIND: kind, NAME: name}


def selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def ray_nodes(cluster: str) -> str:
    return selector({RAY_CLUSTER: cluster, MANAGED_BY: MANAGER})


def burst_pods(cluster: str) -> str:
    return f"{ray_nodes(cluster)},{POOL}={BURST}"
