"""Reading Kubernetes objects."""

from .runtime import Json

# Where the API serves each resource that is not in api/v1.
API_GROUPS = {
    "cronjobs": "apis/batch/v1",
    "deployments": "apis/apps/v1",
    "ingresses": "apis/networking.k8s.io/v1",
    "jobs": "apis/batch/v1",
    "statefulsets": "apis/apps/v1",
}


def name_of(resource: Json) -> str:
    return str(resource["metadata"]["name"])


def uid_of(resource: Json) -> str:
    return str(resource["metadata"]["uid"])


def label_of(resource: Json, key: str) -> str:
    return str(resource["metadata"].get("labels", {}).get(key, ""))


def annotation_of(resource: Json, key: str) -> str:
    return str(resource["metadata"].get("annotations", {}).get(key, ""))


def is_leaving(resource: Json) -> bool:
    return "deletionTimestamp" in resource["metadata"]


def condition_of(resource: Json, kind: str, status: str = "True") -> Json | None:
    conditions = resource.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == kind and each["status"] == status), None)


def has_ended(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def ip_of(pod: Json) -> str:
    return str(pod["status"].get("podIP", ""))


def main_status(pod: Json) -> Json:
    name = pod["spec"]["containers"][0]["name"]
    return next((each for each in pod["status"].get("containerStatuses", []) if each["name"] == name), {})


def token_source(head: Json) -> Json | None:
    """The Secret's name and key. With authentication off, a token variable is the user's own, for another cluster."""
    variables = {each["name"]: each for each in head["spec"]["containers"][0].get("env", [])}
    if variables.get("RAY_AUTH_MODE", {}).get("value") != "token":
        return None
    source: Json = variables["RAY_AUTH_TOKEN"]["valueFrom"]["secretKeyRef"]
    return source


def owned_by(owner: Json, api_version: str, kind: str) -> list[Json]:
    """Not as controller, or a StatefulSet would count the pod as one of its own."""
    reference = {"apiVersion": api_version, "kind": kind, "name": name_of(owner), "uid": uid_of(owner)}
    return [{**reference, "blockOwnerDeletion": kind == "StatefulSet"}]
