"""What a user says about a Ray job."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Protocol, runtime_checkable
from zoneinfo import available_timezones

from pulumi import Output
from pydantic import AfterValidator, Field, PlainValidator

from ..core.errors import Fault, gathering, refuse, suggestion
from ..core.fields import Amount, AnyText, Bytes, Count, DnsName, EntryName, PlainText, plain, text
from ..core.job_spec import JobSpec
from ..core.parts import Blueprint
from ..core.secrets import Document
from .cluster_spec import ClusterOptions, RayClusterSpec, queue_faults

_RUNTIME_ENV_KEYS = (
    *("working_dir", "py_modules", "py_executable", "excludes", "pip", "uv", "conda", "env_vars", "config"),
    *("container", "image_uri", "nsight", "rocprof_sys", "worker_process_setup_hook", "java_jars"),
)
# Ray reads `excludes` only where its own client packs the folder.
EXCLUDES_NOTHING = "would leave nothing out of workingDir; move these patterns to a .rayignore file in that folder"
_CRON_FIELD = r"(\*|\?|[0-9A-Za-z]+(-[0-9A-Za-z]+)?)(/0*[1-9][0-9]*)?"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_CRON_RANGES = ((0, 59, ()), (0, 23, ()), (1, 31, ()), (1, 12, _MONTHS), (0, 6, _WEEKDAYS))


def checked_runtime_env(given: Mapping[str, Any]) -> dict[str, Any]:
    """Ray takes an unknown key for a plugin's, and so ignores a misspelt one."""
    faults = [
        Fault((key,), f"unknown key; {hint}")
        for key in given
        if key not in _RUNTIME_ENV_KEYS and (hint := suggestion(key, _RUNTIME_ENV_KEYS)).startswith("did you mean")
    ]
    variables, checked = given.get("env_vars") or {}, {}
    if not isinstance(variables, Mapping):
        faults.append(Fault(("env_vars",), "must be a mapping"))
        variables = {}
    for name, value in variables.items():
        with gathering(faults, "env_vars", name):
            checked[name] = value if isinstance(value, Output) else text(value)
    refuse([*faults, *_local_path_faults(given)])
    return {**given, "env_vars": checked} if "env_vars" in given else dict(given)


def _local_path_faults(environment: Mapping[str, Any]) -> Iterator[Fault]:
    """Only Ray's own client uploads local files. Ray would refuse these once the cluster is up."""

    def is_local(place: object) -> bool:
        return isinstance(place, str) and "://" not in place

    if is_local(environment.get("working_dir")):
        yield Fault(("working_dir",), "must be a URL; for a local folder, use workingDir")
    modules = environment.get("py_modules") or []
    if isinstance(modules, str):
        yield Fault(("py_modules",), "must be a list of URLs")
    for index, module in enumerate(modules if isinstance(modules, list) else []):
        if is_local(module):
            yield Fault(("py_modules", index), "must be a URL; for a local module, put it inside workingDir")


def _cron(schedule: str) -> str:
    if re.fullmatch("@(yearly|annually|monthly|weekly|daily|midnight|hourly)", schedule):
        return schedule
    fields = schedule.split()
    if len(fields) != 5 or not all(re.fullmatch(f"{_CRON_FIELD}(,{_CRON_FIELD})*", field) for field in fields):
        raise ValueError('must be five cron fields, as in "30 2 * * *", or a word such as @daily')
    for field, (lowest, highest, words) in zip(fields, _CRON_RANGES, strict=True):
        for span in (item.partition("/")[0] for item in field.lower().split(",")):
            numbers = [_cron_number(end, lowest, words) for end in span.split("-") if end not in ("*", "?")]
            if (bounded := [lowest, *numbers, highest]) != sorted(bounded):
                raise ValueError(f"has {field} where cron takes {lowest} to {highest}, the lower one first")
    return schedule


def _cron_number(word: str, lowest: int, words: tuple[str, ...]) -> int:
    """-1 for a word that means nothing in its field."""
    if word in words:
        return lowest + words.index(word)
    return int(word) if word.isdecimal() else -1


def _time_zone(zone: str) -> str:
    if (known := available_timezones()) and zone not in known:
        hint = suggestion(zone, known)
        raise ValueError(f"is not a time zone; {hint if hint.endswith('?') else 'write it like Europe/Paris'}")
    return zone


def inner_cluster(value: object) -> ClusterOptions:
    """A job's or service's own cluster, whose name, namespace and helpers are its owner's."""
    if isinstance(value, RayClusterSpec):
        owners = value.model_fields_set - ClusterOptions.model_fields.keys()
        refuse(
            Fault((key,), "cannot be set on an inner cluster; set it on the job or service") for key in sorted(owners)
        )
    return ClusterOptions.parse(value)  # type: ignore[arg-type]


@runtime_checkable
class SharedCluster(Protocol):
    """A `RayCluster`, as far as a spec needs to know it."""

    @property
    def blueprint(self) -> Blueprint: ...

    @property
    def max_workers(self) -> Output[int]: ...


def _cluster(value: object) -> ClusterOptions | Blueprint:
    if isinstance(cluster := plain(value), SharedCluster):
        return cluster.blueprint
    return value if isinstance(value, Blueprint) and value.entry.kind == "RayCluster" else inner_cluster(value)


class RayJobSpec(JobSpec):
    """A Ray job, on a cluster of its own or on a shared one."""

    entrypoint: AnyText
    """A shell command, run on the cluster exactly as written."""
    cluster: (
        Annotated[
            ClusterOptions | SharedCluster | Blueprint | Mapping[str, Any],
            PlainValidator(_cluster, json_schema_input_type=ClusterOptions),
        ]
        | None
    ) = None
    """A cluster of its own, released when the job ends. In Python, also a `RayCluster` to share."""
    cluster_name: EntryName | None = None
    """A cluster to share, from `rayClusters` or from another stack in the same namespace."""
    token_secret: DnsName | None = None
    """The Secret in `auth.secretKeyRef` of a shared cluster from another stack."""
    runtime_env: Annotated[Document, AfterValidator(checked_runtime_env)] = {}
    """Ray's runtime environment, in Ray's spelling. Any value may be `{configSecret: name}`."""
    metadata: dict[PlainText, AnyText] = {}
    """Shown with the job in Ray's dashboard."""
    entrypoint_num_cpus: Amount | None = None
    """CPUs reserved for the driver."""
    entrypoint_num_gpus: Amount | None = None
    """GPUs reserved for the driver."""
    entrypoint_memory: Bytes | None = None
    """Memory reserved for the driver."""
    entrypoint_resources: dict[PlainText, Amount] = {}
    """Custom resources reserved for the driver."""
    keep_on_failure_seconds: Count = 0
    """After a failure, keep the head of its own cluster this long."""
    schedule: Annotated[PlainText, AfterValidator(_cron)] | None = None
    """Run on this cron schedule instead of once. Runs never overlap."""
    time_zone: Annotated[PlainText, Field(max_length=64), AfterValidator(_time_zone)] = "Etc/UTC"
    """The schedule's time zone."""

    @property
    def is_scheduled(self) -> bool:
        return self.schedule is not None

    def faults(self) -> Iterator[Fault]:
        if (self.cluster is None) == (self.cluster_name is None):
            yield Fault((), "give either cluster or clusterName")
        if isinstance(self.entrypoint, str) and not self.entrypoint.strip():
            yield Fault(("entrypoint",), "must not be empty")
        if self.working_dir and "working_dir" in self.runtime_env:
            yield Fault(("workingDir",), "is also given as runtimeEnv.working_dir; keep one")
        if self.working_dir and self.runtime_env.get("excludes"):
            yield Fault(("runtimeEnv", "excludes"), EXCLUDES_NOTHING)
        if isinstance(self.cluster, ClusterOptions) and self.queue is not None:
            yield from queue_faults(self.cluster)
        chosen = self.chosen()
        for keys, pointless, where in (
            (("wait", "runId", "rerunOn"), self.schedule, "with a schedule"),
            (("timeZone",), not self.schedule, "without a schedule"),
            (("queue", "keepOnFailureSeconds"), not isinstance(self.cluster, ClusterOptions), "on a shared cluster"),
            (("tokenSecret",), self.cluster is not None, "unless clusterName is another stack's"),
        ):
            yield from (
                Fault((key,), f"has no effect {where}; remove it") for key in keys if pointless and key in chosen
            )
