"""Where the head saves its state, for `gcsFaultTolerance`."""

import secrets
from typing import Any

from ..agent.ray_settings import STORAGE_FOLDER_VARIABLE, STORAGE_ID_VARIABLE
from ..core.merge import present
from ..core.parts import NO_WAIT, Entry, Part
from ..core.pod_options import Volume
from ..core.pods import NON_ROOT_USER
from .cluster_spec import FaultToleranceSpec, NodeOptions

_FOLDER = "/var/gcs"


def head_storage(entry: Entry, cluster: str, spec: FaultToleranceSpec | None) -> tuple[NodeOptions, list[Part]]:
    """The options that this adds to the head, and the parts that they need."""
    if spec is None:
        return NodeOptions(), []
    # Drawn anew for each cluster, so that one with an earlier one's name starts empty.
    identity = entry.generated_secret(f"{cluster}-gcs", {"id": f"{cluster}-{secrets.token_hex(8)}"})
    env: dict[str, Any] = {STORAGE_ID_VARIABLE: {"secretKeyRef": {"name": identity.name, "key": "id"}}}
    if redis := spec.redis:
        env |= present(RAY_REDIS_ADDRESS=redis.address, REDIS_USERNAME=redis.username, REDIS_PASSWORD=redis.password)
    if not (volume := spec.volume):
        return NodeOptions(env=env), [identity]
    options = NodeOptions(
        env={**env, "RAY_gcs_storage": "rocksdb", STORAGE_FOLDER_VARIABLE: _FOLDER},
        volumes={_FOLDER: Volume(claim=identity.name if volume.claim is None else volume.claim)},
        # A new volume belongs to root, and the official images do not run as root.
        pod_template={"spec": {"securityContext": {"fsGroup": NON_ROOT_USER}}},
    )
    request = present(
        accessModes=["ReadWriteOnce"],
        resources={"requests": {"storage": volume.size}},
        storageClassName=volume.storage_class_name,
    )
    # Not awaited: most classes bind a claim only once its pod exists.
    claim = Part(entry.object("PersistentVolumeClaim", identity.name, annotations=NO_WAIT, spec=request))
    return options, [identity, *([claim] if volume.claim is None else [])]
