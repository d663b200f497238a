"""A cluster and a job on it, with your own provider and other resources' Outputs."""

import pulumi
import pulumi_kubernetes as kubernetes
from pulumi_kubernetes.core.v1 import ConfigMap, Namespace, ServiceAccount

from raycomponents import RayCluster, RayClusterSpec, RayJob, RayJobSpec, WorkerGroupSpec


def training_setup() -> None:
    options = pulumi.ResourceOptions(providers=[kubernetes.Provider("training")])
    namespace = Namespace("ml", opts=options).metadata.name
    account = ServiceAccount("trainer", metadata={"namespace": namespace}, opts=options)
    # Stands for an image build, whose result is known only during `up`.
    build = ConfigMap("build", metadata={"namespace": namespace}, data={"image": "rayproject/ray:2.61.0"}, opts=options)

    cluster = RayCluster(
        "train",
        RayClusterSpec(
            namespace=namespace,
            image=build.data["image"],
            service_account=account.metadata.name,
            env={"API_KEY": pulumi.Config().require_secret("apiKey")},
            worker_groups={"cpu": WorkerGroupSpec(replicas=1)},
        ),
        options,
    )
    RayJob("check", RayJobSpec(cluster=cluster, entrypoint='echo "the key has ${#API_KEY} characters"', wait=True))

    pulumi.export("namespace", namespace)
    pulumi.export("address", cluster.address)
