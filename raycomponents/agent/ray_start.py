"""Runs `ray start` inside this process, with less waiting than the command has."""

import json
import os
import re
import resource
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .ray_settings import FIRST_RAY_WITH_TOKENS, STORAGE_FOLDER_VARIABLE, STORAGE_ID_VARIABLE
from .runtime import fail

# Ray's command line goes on without these, and importing them takes longer than importing all the rest.
_OTHER_SUBCOMMANDS = ("ray.serve.scripts", "ray.dashboard.modules.job.cli", "ray.util.state.state_cli")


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
    dashboards = _start_dashboard_alongside()
    _steady_the_client_server()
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


def _start_dashboard_alongside() -> list[Future[None]]:
    """Ray starts the head's node only after the dashboard, and every worker waits for that node."""
    from ray._private.node import Node

    started: list[Future[None]] = []
    if start := getattr(Node, "start_api_server", None):
        thread = ThreadPoolExecutor(1)
        Node.start_api_server = lambda *args, **kwargs: started.append(thread.submit(start, *args, **kwargs))
    return started


def _steady_the_client_server() -> None:
    """It forks for each client, and gRPC's fork handlers crash a third of those children. Tasks keep the handlers."""
    from ray._private.node import Node

    start = Node.start_ray_client_server

    def without_fork_handlers(node: Any) -> None:
        before = os.environ.copy()
        os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
        start(node)
        os.environ.pop("GRPC_ENABLE_FORK_SUPPORT")
        os.environ.update(before)

    Node.start_ray_client_server = without_fork_handlers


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
