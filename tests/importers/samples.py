"""Small manifests to vary, and what becomes of them."""

import pytest

from raycomponents import ConfigError
from raycomponents.importers import convert


def template(spec=None, metadata=None, **container):
    main = {"name": "main", "image": "app:1", **container}
    return {"metadata": metadata, "spec": {"containers": [main], **(spec or {})}}


def document(kind, spec, api_version="ray.io/v1", **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", **metadata}, "spec": spec}


def cluster_spec(head=None, group=None, **spec):
    groups = [] if group is None else [{"groupName": "cpu", "template": template(), **group}]
    return {"headGroupSpec": {"template": template(), **(head or {})}, "workerGroupSpecs": groups, **spec}


def cluster(head=None, group=None, metadata=None, **spec):
    return document("RayCluster", cluster_spec(head, group, **spec), **(metadata or {}))


def job(**spec):
    return document("RayJob", {"entrypoint": "python x.py", "rayClusterSpec": cluster_spec(), **spec})


def service(**spec):
    config = "applications: [{import_path: 'main:app'}]"
    return document("RayService", {"serveConfigV2": config, "rayClusterConfig": cluster_spec(), **spec})


def mpi_job(launcher=None, worker=None, **spec):
    roles = {
        "Launcher": {"template": template(**(launcher or {"command": ["mpirun", "app"]}))},
        "Worker": {"replicas": 2, "template": template(**(worker or {}))},
    }
    return document("MPIJob", {"mpiReplicaSpecs": roles, **spec}, "kubeflow.org/v2beta1")


def entry(manifest):
    [entries] = convert([manifest]).config.values()
    return entries["a"]


def notes(manifest):
    return "\n".join(map(str, convert([manifest]).notes))


def refusal(*manifests):
    with pytest.raises(ConfigError) as error:
        convert(list(manifests))
    return str(error.value)
