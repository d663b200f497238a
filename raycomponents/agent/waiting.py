"""Waiting for a set of pods to answer, and saying which do not."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from .causes import cause_of
from .objects import has_ended, ip_of, is_leaving, main_status, name_of, uid_of
from .runtime import Json

_NAMES_SHOWN = 10


def incarnation(pod: Json) -> str:
    """Changes when the pod is replaced, and when its main container restarts."""
    return f"{uid_of(pod)}/{main_status(pod).get('restartCount', 0)}"


def floor_pods(sizes: dict[str, int]) -> list[str]:
    """The names of the pods of StatefulSets of these sizes."""
    return [f"{name}-{ordinal}" for name, size in sizes.items() for ordinal in range(size)]


class RollCall:
    """Asks each expected pod until it has answered once."""

    def __init__(
        self, expected: Sequence[str], answers: Callable[[Json], bool], known_as: Callable[[Json], str] = name_of
    ) -> None:
        self._expected, self._answers, self._known_as = expected, answers, known_as
        self._answered: set[str] = set()
        self._pods: dict[str, Json] = {}

    def missing(self, pods: Sequence[Json]) -> list[str]:
        self._pods = {self._known_as(pod): pod for pod in pods if not is_leaving(pod) and not has_ended(pod)}
        to_ask = [pod for pod in self.present() if ip_of(pod) and incarnation(pod) not in self._answered]
        with ThreadPoolExecutor(32) as threads:
            for pod, answered in zip(to_ask, threads.map(self._answers, to_ask), strict=True):
                if answered:
                    self._answered.add(incarnation(pod))
        here = {self._known_as(pod) for pod in self.present() if incarnation(pod) in self._answered}
        return [name for name in self._expected if name not in here]

    def present(self) -> list[Json]:
        return [self._pods[name] for name in self._expected if name in self._pods]

    def explain(self, missing: Sequence[str]) -> str:
        more = f" and {len(missing) - _NAMES_SHOWN} more" if len(missing) > _NAMES_SHOWN else ""
        causes = (cause_of(self._pods[name]) for name in missing if name in self._pods)
        cause: object = next(filter(None, causes), "")
        if not cause and any(name not in self._pods for name in missing):
            cause = "Some have no pod yet; if that lasts, look for a full quota in kubectl get events."
        return f"{', '.join(missing[:_NAMES_SHOWN])}{more}. {cause}".strip()
