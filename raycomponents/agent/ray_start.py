"""Runs `ray start` inside this process, with less waiting than the command has."""

import json
import os
import re
import resource
import site
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .ray_settings import FIRST_RAY_WITH_TOKENS, STORAGE_FOLDER_VARIABLE, STORAGE_ID_VARIABLE
from .runtime import fail

# Ray's command line goes on without these, and importing them takes longer than importing all the rest.
_OTHER_SUBCOMMANDS = ("ray.serve.scripts", "ray.dashboard.modules.job.cli", "ray.util.state.state_cli")
# A raylet often asks for its object store a moment too soon, and would then sleep for a second.
_QUICK_CONNECTS = {
    "RAY_raylet_client_connect_timeout_milliseconds": "100",
    "RAY_raylet_client_num_connect_attempts": "100",
}
# The client server forks for each client, and gRPC's fork handlers crash a third of those children.
_NO_FORK_HANDLERS = {"GRPC_ENABLE_FORK_SUPPORT": "0"}
_DASHBOARD_HOME = Path("/dev/shm/raycomponents-dashboard")


def load() -> Any:
    """Imports Ray's command line, which a worker can do while it waits for the head."""
    sys.modules.update(dict.fromkeys(_OTHER_SUBCOMMANDS))  # type: ignore[arg-type]
    try:
        import ray
        from ray.scripts.scripts import cli
    except ImportError as error:
        fail(f"{sys.executable} cannot import Ray ({error}). Use an image with ray[default], such as rayproject/ray.")
    version = tuple(int(number) for number in re.findall(r"\d+", ray.__version__)[:2])
    if os.environ.get("RAY_AUTH_MODE") == "token" and version < FIRST_RAY_WITH_TOKENS:
        fail(f"Ray {ray.__version__} ignores the token and would run open. Use Ray 2.52 or later.")
    return cli


def check_versions(gcs: Any) -> None:
    """Ray checks this too, but only after steps that hang when the versions differ."""
    from ray._private.utils import check_version_info

    if metadata := gcs.internal_kv_get(b"CLUSTER_METADATA", b"cluster", timeout=10):
        check_version_info(json.loads(metadata), "this pod")


def run(cli: Any, arguments: list[str]) -> None:
    """Returns once the node has joined, and leaves its processes running."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(65536, hard)), hard))
    _connect_sooner(arguments)
    dashboards = _start_dashboard_alongside()
    _add_variables({"ray_client_server": _NO_FORK_HANDLERS, "dashboard": _no_cloud_lookup()})
    storage_folder = _choose_storage()
    credentials = {"--redis-username": "REDIS_USERNAME", "--redis-password": "REDIS_PASSWORD"}
    if "RAY_REDIS_ADDRESS" in os.environ:
        arguments = [
            *arguments,
            *(f"{flag}={os.environ[name]}" for flag, name in credentials.items() if name in os.environ),
        ]
    cli.main(arguments, standalone_mode=False)
    for dashboard in dashboards:
        dashboard.result()
    sys.stdout.flush()
    if storage_folder and not storage_folder.exists():
        fail("This Ray has no embedded store, so nothing would be saved. Use a later Ray, or Redis.")


def _connect_sooner(arguments: list[str]) -> None:
    """A raylet makes a fixed number of tries, so a store that first fills its memory needs the longer pauses."""
    is_slow_store = any("preallocate_plasma_memory" in word for word in (*os.environ, *arguments))
    if not is_slow_store and not _QUICK_CONNECTS.keys() & os.environ.keys():
        os.environ.update(_QUICK_CONNECTS)


def _start_dashboard_alongside() -> list[Future[None]]:
    """Ray starts the head's node only after the dashboard, and every worker waits for that node."""
    from ray._private.node import Node

    started: list[Future[None]] = []
    if start := getattr(Node, "start_api_server", None):
        thread = ThreadPoolExecutor(1)
        Node.start_api_server = lambda *args, **kwargs: started.append(thread.submit(start, *args, **kwargs))
    return started


def _add_variables(by_process: dict[str, dict[str, str]]) -> None:
    """Each for one of Ray's processes alone, so that tasks do not inherit them."""
    from ray._private import services

    start = services.start_ray_process

    def with_variables(command: list[str], process_type: str, *args: Any, **options: Any) -> Any:
        options["env_updates"] = {**(options.get("env_updates") or {}), **by_process.get(process_type, {})}
        return start(command, process_type, *args, **options)

    services.start_ray_process = with_variables


def _no_cloud_lookup() -> dict[str, str]:
    """Even with usage stats off, the dashboard asks three clouds' metadata services which one it runs in.

    It answers nobody meanwhile, for a second each where they are silent. This file in its home stops that.
    """
    if os.environ.get("RAY_USAGE_STATS_ENABLED") != "0":
        return {}
    try:
        _DASHBOARD_HOME.mkdir(exist_ok=True)
        (_DASHBOARD_HOME / "ray_bootstrap_config.yaml").write_text("{}")
    except OSError:  # A /dev/shm of the user's own may be closed to us.
        return {}
    return {"HOME": str(_DASHBOARD_HOME), "PYTHONUSERBASE": site.getuserbase()}


def _choose_storage() -> Path | None:
    """Keeps each cluster's saved state apart, and each Ray version's, which another version cannot read."""
    import ray

    if STORAGE_ID_VARIABLE not in os.environ:
        return None
    name = f"{os.environ[STORAGE_ID_VARIABLE]}-{ray.__version__}"
    os.environ.update(RAY_external_storage_namespace=name)
    if STORAGE_FOLDER_VARIABLE not in os.environ:
        return None
    folder = Path(os.environ[STORAGE_FOLDER_VARIABLE], name)
    os.environ.update(RAY_gcs_storage_path=str(folder))
    return folder
