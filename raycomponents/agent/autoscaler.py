"""Runs Ray's own autoscaler over our node provider, in a pod of its own."""

import logging
import os
import time
from collections.abc import Iterable
from typing import Any, NoReturn

from . import gcs, labels
from .kube import Api
from .provider import PodProvider
from .ray_settings import HEAD_TYPE, floor_type
from .runtime import Json, fail, in_background, leave, log, restart, settings, termination

ROUND_SECONDS = 0.5
_STUCK_AFTER_SECONDS = 180
_UNBOUNDED = 100_000

# Ray's defaults launch one pod a round, and keep a pod that nothing needs any more Pending for an hour.
_RAY_SETTINGS = {
    "AUTOSCALER_MAX_CONCURRENT_LAUNCHES": "1000",
    "AUTOSCALER_MAX_LAUNCH_BATCH": "100",
    "RAY_AUTOSCALER_PENDING_NODE_IDLE_TIMEOUT_S": "5",
}


def node_types(groups: dict[str, Json], seen: Iterable[str]) -> Json:
    """`seen` are the types of the nodes that Ray knows. A removed group's would stop all scaling until they go."""
    fixed = {"node_config": {}, "resources": {}, "min_workers": 0}
    left_alone = {**fixed, "max_workers": _UNBOUNDED, "idle_timeout_s": 10**9}
    types: Json = {**dict.fromkeys(filter(None, seen), left_alone), HEAD_TYPE: {**fixed, "max_workers": 0}}
    for name, group in groups.items():
        types[floor_type(name)] = left_alone
        types[name] = {
            "node_config": {"statefulSet": group["statefulSet"]},
            "resources": group["resources"],
            "labels": group["labels"],
            "min_workers": 0,
            "max_workers": group["maxBurst"],
            "idle_timeout_s": group["idleSeconds"],
        }
    return types


def ray_config(cluster: str, types: Json) -> Json:
    return {
        "cluster_name": cluster,
        "provider": {"type": "external", "module": f"{__name__}.provider_for_ray", "disable_node_updaters": True},
        "available_node_types": types,
        "head_node_type": HEAD_TYPE,
        "max_workers": _UNBOUNDED * len(types),
        "upscaling_speed": _UNBOUNDED,
        "idle_timeout_minutes": 1,
        # Ray insists on these, though they are for machines that it sets up over ssh.
        "setup_commands": [],
        "head_setup_commands": [],
        "worker_setup_commands": [],
        "file_mounts": {},
        "cluster_synced_files": [],
    }


_providers: list[PodProvider] = []


def provider_for_ray(*_: Any) -> PodProvider:
    """Ray makes its provider from an import path. This hands it ours."""
    return _providers[0]


class _FixedConfig:
    """Ray's own reader parses and validates the config again in every round."""

    def __init__(self, config: Json) -> None:
        from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig

        # Its schema takes only whole amounts, though its scheduler takes fractions, so these are added afterwards.
        types = config["available_node_types"]
        bare = {name: {**node_type, "resources": {}} for name, node_type in types.items()}
        self._config = AutoscalingConfig({**config, "available_node_types": bare}, skip_content_hash=True)
        self._config.get_raw_config_mutable()["available_node_types"] = types

    def get_cached_autoscaling_config(self) -> Any:
        return self._config

    def refresh_cached_autoscaling_config(self) -> None:
        pass


class Autoscaler:
    def __init__(self, api: Api, options: Json) -> None:
        self._api, self._options = api, options
        self._round_at = self._used_at = time.monotonic()
        self._infeasible: set[str] = set()

    def scale(self, address: str) -> NoReturn:
        os.environ.update({**_RAY_SETTINGS, **os.environ})
        logging.basicConfig(level=logging.ERROR)
        from ray.autoscaler.v2.monitor import AutoscalerMonitor

        logging.getLogger("ray").setLevel(logging.ERROR)
        client = gcs.wait_for_head(address)
        seen = [node.node_type_name for node in client.get_all_node_info(timeout=30).values()]
        config = _FixedConfig(ray_config(self._options["cluster"], node_types(self._options["groups"], seen)))
        _providers.append(self._provider(client))
        self._round_at = self._used_at = time.monotonic()
        in_background(lambda: self._restart_when_stale(client, address))
        monitor = AutoscalerMonitor(address, config, monitor_ip=os.environ["POD_IP"])
        log("watching the cluster's demand")
        while True:
            started = time.monotonic()
            if gcs.is_reachable(address) and (state := monitor.autoscaler.update_autoscaling_state()):
                client.report_autoscaling_state(state.SerializeToString())
                self._point_out_infeasible(state)
                self._suspend_if_unused(client)
            self._round_at = time.monotonic()
            time.sleep(max(ROUND_SECONDS / 2, started + ROUND_SECONDS - time.monotonic()))

    def _provider(self, client: Any) -> PodProvider:
        selector, types = labels.ray_nodes(self._options["cluster"]), set(node_types(self._options["groups"], []))
        return PodProvider(self._api, selector, types, lambda: [node.instance_id for node in gcs.live_nodes(client)])

    def _restart_when_stale(self, client: Any, address: str) -> None:
        """Under a new head, Ray's autoscaler hangs and says nothing."""
        while not gcs.was_replaced(client, address) and time.monotonic() - self._round_at < _STUCK_AFTER_SECONDS:
            time.sleep(1)
        restart("the head was replaced, or has stopped answering")

    def _point_out_infeasible(self, state: Any) -> None:
        """Such a task waits for ever, and nothing else would say why."""
        for request in state.infeasible_resource_requests:
            needs = str(dict(sorted(request.resources_bundle.items())))
            # Ray 2.52 also lists the tasks of a placement group that is still on its way.
            if needs not in self._infeasible and "bundle_group_" not in needs:
                self._infeasible.add(needs)
                log(f"no group has room for {needs}, within its maxReplicas")

    def _suspend_if_unused(self, client: Any) -> None:
        suspend = self._options.get("idleSuspend")
        if not suspend or time.monotonic() - self._used_at < suspend["seconds"]:
            return
        self._used_at = time.monotonic() - (unused := unused_seconds(client))
        if unused >= suspend["seconds"]:
            log(f"unused for {unused:.0f} s: suspending. `pulumi up --refresh` brings the cluster back")
            for workload in suspend["workloads"]:
                self._api.scale(workload, 0)

    def hand_over(self) -> None:
        """If no autoscaler follows this one, nothing else would remove what it made."""
        if not self._api.has_successor(self._options["deployment"]):
            logging.disable()  # Ray's round is about to fail, which is no news.
            for provider in _providers:
                provider.close()
            self._api.delete("pods", labelSelector=labels.burst_pods(self._options["cluster"]))


def unused_seconds(client: Any) -> float:
    """How long there has been no driver, task, actor, object or demand."""
    from ray.autoscaler.v2.sdk import get_cluster_resource_state
    from ray.core.generated.autoscaler_pb2 import NodeStatus

    state = get_cluster_resource_state(client)
    requested = any(constraint.resource_requests for constraint in state.cluster_resource_constraints)
    if requested or state.pending_resource_requests or state.pending_gang_resource_requests:
        return 0
    all_jobs = client.get_all_job_info(skip_submission_job_info_field=True, skip_is_running_tasks_field=True).values()
    jobs = [job for job in all_jobs if not job.config.ray_namespace.startswith("_ray_internal")]
    since_jobs = [time.time() - job.end_time / 1000 if job.is_dead else 0 for job in jobs]
    since_tasks = [node.idle_duration_ms / 1000 for node in state.node_states if node.status != NodeStatus.DEAD]
    return float(min([*since_jobs, *since_tasks], default=0))


def main() -> None:
    terminated = termination()
    autoscaler = Autoscaler(Api.in_cluster(patience=15), settings())

    def scale() -> None:
        try:
            autoscaler.scale(os.environ["RAY_ADDRESS"])
        except gcs.passing_errors() as error:
            time.sleep(ROUND_SECONDS)
            restart(f"lost the head ({error})")
        except Exception as error:
            fail(f"the autoscaler failed: {error!r}")

    in_background(scale)
    terminated.wait()
    autoscaler.hand_over()
    leave(0)
