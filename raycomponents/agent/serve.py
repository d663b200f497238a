"""Applies a Serve config. As a Job it gives `up` its verdict; as a Deployment it applies it again to a new head."""

import contextlib
import json
import threading
import time
from pathlib import Path
from typing import NoReturn

from . import labels
from .dashboard import Dashboard, Refused, Unreachable
from .kube import Api, Mirror
from .objects import condition_of
from .probes import has_joined
from .runtime import ARCHIVE_KEY, SECRETS_FOLDER, Json, fail, in_background, leave, log, settings, termination
from .waiting import RollCall, floor_pods

APPLICATIONS = "/api/serve/applications/"


class Failed(Exception):
    pass


class Release:
    """A Serve config and its code, as mounted from a Secret."""

    def __init__(self, folder: Path) -> None:
        self._archive = folder / ARCHIVE_KEY
        saved = json.loads((folder / "release.json").read_text(encoding="utf-8"))
        self._config, self._package = saved["config"], saved.get("package")

    def upload(self, dashboard: Dashboard) -> None:
        if self._package:
            dashboard.upload(self._archive, self._package)

    def apply(self, dashboard: Dashboard) -> None:
        self.upload(dashboard)
        dashboard.call("PUT", APPLICATIONS, self._config, timeout=120)

    def pending(self, dashboard: Dashboard) -> str:
        """What is not running yet. Raises Failed with Serve's own error."""
        applications = dashboard.call("GET", APPLICATIONS)["applications"]
        for name in (each.get("name", "default") for each in self._config["applications"]):
            if name not in applications:  # The head was replaced.
                self.apply(dashboard)
                return f"{name} to be applied"
            if applications[name]["status"] == "DEPLOY_FAILED":
                raise Failed(_describe(applications[name]))
        return " ".join(_describe(each) for each in applications.values() if each["status"] != "RUNNING")


def _describe(application: Json) -> str:
    parts = [application, *application["deployments"].values()]
    messages = dict.fromkeys(part["message"].strip() for part in parts if part["message"])
    said = "\n".join(message for message in messages if not any(message in other != message for other in messages))
    return f"{application['name']} is {application['status']}. {said[-3000:]}"


class Deployer:
    def __init__(self, options: Json, dashboard: Dashboard, pods: Mirror) -> None:
        self._options, self._dashboard, self._pods = options, dashboard, pods
        self._release = Release(Path(SECRETS_FOLDER, "next"))
        self._floor = RollCall(floor_pods(options["floor"]), has_joined)
        self._applied = False

    def deploy(self) -> NoReturn:
        give_up = time.monotonic() + self._options["readyTimeoutSeconds"]
        try:
            # The nodes come second: asking one that has not joined takes a second, which Serve can use.
            while pending := self._pending_applications() or self._pending_nodes():
                if time.monotonic() > give_up:
                    reasons = dict.fromkeys([pending, self._missing_nodes()])
                    raise Failed(f"After readyTimeoutSeconds, still waiting for {' '.join(reasons).strip()}")
                time.sleep(0.1)
        except Failed as failure:
            fail(f"{failure}{self._roll_back()}")
        log("every application runs")
        leave(0)

    def _pending_applications(self) -> str:
        try:
            self._apply_once()
            return self._release.pending(self._dashboard)
        except (Unreachable, Refused) as error:
            return f"the head: {error}."

    def _pending_nodes(self) -> str:
        # The Service is about to select these pods, and takes only ready ones.
        return self._missing_nodes() or (
            "" if any(condition_of(pod, "Ready") for pod in self._pods.all()) else "a proxy"
        )

    def _missing_nodes(self) -> str:
        return self._floor.explain(missing) if (missing := self._floor.missing(self._pods.all())) else ""

    def _apply_once(self) -> None:
        if not self._applied:
            try:
                self._release.apply(self._dashboard)
            except Refused as error:
                if error.status < 500:
                    raise Failed(f"Serve refused the config: {error}") from None
                raise
            self._applied = True

    def _roll_back(self) -> str:
        kept = Path(SECRETS_FOLDER, "kept")
        if self._applied and (kept / "release.json").exists():
            with contextlib.suppress(Unreachable, Refused):
                Release(kept).apply(self._dashboard)
                return "\nThe config that worked before is applied again."
        return ""


def keep(dashboard: Dashboard) -> NoReturn:
    """Only ever fills a head that has no applications, so it cannot undo an edit that is under way."""
    release = Release(Path(SECRETS_FOLDER, "kept"))
    while True:
        with contextlib.suppress(Unreachable, Refused):
            # Ray drops a package that no replica uses, as when an application has scaled to zero.
            release.upload(dashboard)
            if not dashboard.call("GET", APPLICATIONS)["applications"]:
                log("the head has no applications: applying the config again")
                release.apply(dashboard)
            time.sleep(4)
        time.sleep(0.5)


def main() -> None:
    options, api, terminated = settings(), Api.in_cluster(), termination()
    pods = Mirror(api, "pods", threading.Event(), labelSelector=labels.ray_nodes(options["cluster"]))
    dashboard = Dashboard(api, pods)
    work = in_background(Deployer(options, dashboard, pods).deploy if "floor" in options else lambda: keep(dashboard))
    while work.is_alive() and not terminated.wait(0.5):
        pass
    leave(143 if terminated.is_set() else 1)
