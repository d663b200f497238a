"""`raycomponents nodes`, and choosing one node for the commands that act on one."""

from ..agent import labels
from ..agent.causes import cause_of
from ..agent.objects import has_ended, ip_of, is_leaving, label_of, main_status, name_of
from ..agent.provider import tags_of
from ..agent.runtime import Json
from .entry import NODE_ROLES, Entry, is_ready, role_of
from .errors import Failure, unknown
from .inventory import find
from .kube import Kube
from .terminal import columns, note, say, say_json

_COLUMNS = ("name", "group", "pool", "state", "restarts", "ip")


async def show_nodes(kube: Kube, name: str, tags: list[tuple[str, str]], as_json: bool) -> None:
    entry = await find(kube, name)
    everyone = map(_described, sorted(entry.pods(*NODE_ROLES), key=_listing_order))
    nodes = [node for node in everyone if all(node["tags"].get(key) == value for key, value in tags)]
    if as_json:
        say_json(nodes)
    elif nodes:
        rows = [[*(node[key] for key in _COLUMNS), labels.selector(node["tags"])] for node in nodes]
        say("\n".join(columns([[*map(str.upper, _COLUMNS), "TAGS"], *rows])))
    else:
        note(f"{entry} has no nodes{' with those tags' if tags else ''}.")


def choose_pod(entry: Entry, node: str | None = None) -> Json:
    """By name or role. The default is the head, of the live generation if there are two, or else the launcher."""
    pods = entry.objects["pods"]
    if node is None:
        fitting = entry.pods("head", "launcher")
    else:
        fitting = [pod for pod in pods if node in (name_of(pod), role_of(pod))]
    if fitting:
        return max(reversed(fitting), key=lambda pod: (not is_leaving(pod), _is_live(entry, pod)))
    if node is not None:
        raise unknown(f"{entry} has no pod {node}", node, map(name_of, pods))
    if shared := shared_cluster_of(entry):
        raise Failure(f"{entry} has no nodes of its own; it runs on RayCluster/{shared}")
    raise Failure(f"{entry} has no head or launcher now; see raycomponents status {entry}")


def running_pod(entry: Entry, node: str | None = None) -> Json:
    pod = choose_pod(entry, node)
    if pod["status"].get("phase") != "Running":
        why = cause_of(pod) or ("it has ended" if has_ended(pod) else "it is still starting")
        raise Failure(f"{name_of(pod)} is not running: {why}")
    return pod


def shared_cluster_of(entry: Entry) -> str | None:
    clusters = (label_of(pod, labels.CLIENT_OF) for pod in entry.pods("supervisor"))
    return None if entry.objects["statefulsets"] else next(filter(None, clusters), None)


def container_of(pod: Json, chosen: str | None) -> str:
    known = [str(each["name"]) for each in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", []))]
    if chosen is not None and chosen not in known:
        raise unknown(f"{name_of(pod)} has no container {chosen}", chosen, known)
    return chosen or known[0]


def _is_live(entry: Entry, pod: Json) -> bool:
    return entry.live_cluster in (label_of(pod, labels.RAY_CLUSTER), label_of(pod, labels.HELPS))


def _listing_order(pod: Json) -> tuple[object, ...]:
    """Shorter names first, so that 2 comes before 10."""
    group = label_of(pod, labels.RAY_CLUSTER), NODE_ROLES.index(role_of(pod)), label_of(pod, labels.RAY_GROUP)
    return *group, len(name_of(pod)), name_of(pod)


def _described(pod: Json) -> Json:
    return {
        "name": name_of(pod),
        "group": label_of(pod, labels.RAY_GROUP) or role_of(pod),
        "pool": label_of(pod, labels.POOL) or labels.FLOOR,
        "state": _state(pod),
        "restarts": main_status(pod).get("restartCount", 0),
        "ip": ip_of(pod),
        "tags": _tags(pod),
    }


def _state(pod: Json) -> str:
    if is_leaving(pod):
        return "Terminating"
    if is_ready(pod):
        return "Ready"
    cause = cause_of(pod)
    return cause.reason if cause else str(pod["status"].get("phase", "Pending"))


def _tags(pod: Json) -> dict[str, str]:
    try:
        return tags_of(pod) if label_of(pod, labels.RAY_CLUSTER) else {}
    except (ValueError, TypeError):
        note(f"Warning: the annotation {labels.TAGS} of {name_of(pod)} is not a JSON object.")
        return {}
