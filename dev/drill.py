"""Breaks a running stack at random, and checks after each step that one `up --refresh` mends it. `make drill`."""

import argparse
import os
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

from tests.e2e.harness import ROOT, Namespace, Stack, changed, eventually, heed_ctrl_c, http, mpi_job, ray_cluster, run

# The oldest release. The drill's stack is first deployed by this one.
RELEASED = "f32268c"
APP = """
    import os
    from ray import serve

    app = serve.deployment(name="echo")(lambda request: os.environ["CODE"] + os.environ["CLUSTER"]).bind()
"""


class Drill:
    def __init__(self, folder, seed):
        self.random, self.ns = random.Random(seed), Namespace("drill")
        self.stack = Stack(Path(folder, "project"), self.ns)
        # Every run of a job writes its runId here, on the node.
        self.ledger = Path(folder, "ledger")
        self.ledger.touch()
        mount = {"name": "ledger", "mountPath": "/ledger"}
        self._volume = {"name": "ledger", "hostPath": {"path": str(self.ledger)}}
        self.cluster = ray_cluster(
            head={"podTemplate": self._mounting("ray", mount), "rayStartParams": {"num-cpus": 0}}
        )
        self.cluster["workerGroups"]["cpu"]["maxReplicas"] = 3
        self._mpi_template = self._mounting("mpi", mount)
        self.runs = Counter(mpi=1, ray=1)
        self.service = Counter(CODE=1, CLUSTER=1)
        self.stack.write({"app/main.py": APP}).set("secrets.key", "s3cret", "--secret")

    def _mounting(self, container, mount):
        return {"spec": {"containers": [{"name": container, "volumeMounts": [mount]}], "volumes": [self._volume]}}

    def configured(self):
        def note(kind):
            return f"echo {kind}-{self.runs[kind]} >>/ledger; sleep 3"

        env = {"KEY": {"configSecret": "key"}}
        mpi = mpi_job(["sh", "-c", note("mpi")], workers=1, env=env, launcher={"podTemplate": self._mpi_template})
        ray = {"entrypoint": note("ray"), "clusterName": "c", "runtimeEnv": {"env_vars": env}}
        application = {"import_path": "main:app", "runtime_env": {"env_vars": {"CODE": self.service["CODE"]}}}
        service = {
            "cluster": ray_cluster(0, head={"cpu": 2}, env={"CLUSTER": self.service["CLUSTER"]}),
            "workingDir": "app",
            "serveConfig": {"applications": [application]},
        }
        return self.stack.configure(
            rayClusters={"c": self.cluster}, mpiJobs={"m": mpi}, rayJobs={"r": ray}, rayServices={"s": service}
        )

    def scale(self):
        self.cluster["workerGroups"]["cpu"]["replicas"] = self.random.randint(0, 2)

    def move_bounds(self):
        self.cluster["workerGroups"]["cpu"]["maxReplicas"] = self.random.randint(2, 4)

    def add_or_remove_a_group(self):
        if self.cluster["workerGroups"].pop("extra", None) is None:
            self.cluster["workerGroups"]["extra"] = {"replicas": self.random.randint(0, 1)}

    def edit_a_group(self):
        self.cluster["workerGroups"]["cpu"]["env"] = {"EDIT": self.random.getrandbits(16)}

    def edit_the_head(self):
        self.cluster["head"]["env"] = {"EDIT": self.random.getrandbits(16)}

    def run_a_job_again(self):
        self.runs[self.random.choice(["mpi", "ray"])] += 1

    def edit_the_service(self):
        self.service[self.random.choice(["CODE", "CLUSTER"])] += 1

    def kill_a_head(self):
        self._kill("head")

    def kill_a_worker(self):
        self._kill("worker")

    def kill_a_helper(self):
        self._kill("autoscaler,supervisor,keeper")

    def interrupt_an_up(self):
        edits = [self.scale, self.edit_a_group, self.run_a_job_again, self.add_or_remove_a_group, self.edit_the_service]
        self.random.choice(edits)()
        up = self.configured().start_up(preexec_fn=os.setpgrp)
        time.sleep(self.random.uniform(0.8, 3))
        os.killpg(up.pid, signal.SIGINT)  # As a terminal does.
        up.communicate(timeout=120)

    def restart_the_api_server(self):
        run(ROOT / "dev/cluster", "restart-api")

    def _kill(self, roles):
        pods = [
            pod
            for pod in self.ns.all("pods", f"raycomponents/role in ({roles})")
            if pod["status"]["phase"] == "Running"
        ]
        choice = self.random.random()  # Drawn even with no pod, so that a seed always gives the same steps.
        if pods:
            self.ns.kubectl("delete", "pod", pods[int(choice * len(pods))]["metadata"]["name"], "--ignore-not-found")

    def secrets(self):
        return [self.ns.get("secret", name)["data"] for name in ("c-token", "m-run-key", "s-token")]

    def check(self, secrets):
        self.configured().up("--refresh")
        groups = self.cluster["workerGroups"]
        floor = sorted(f"c-{name}-{ordinal}" for name, group in groups.items() for ordinal in range(group["replicas"]))
        # A pod that was killed a moment ago comes back by itself, which `up` need not wait for.
        eventually(lambda: self.ns.is_ready("c-head-0"))
        assert self.ns.hosts_of_tasks("c", len(floor)) == floor
        url = f"http://{self.ns.get('service', 's-serve-svc')['spec']['clusterIP']}:8000"
        eventually(lambda: http(url, timeout=2)[1] == f"{self.service['CODE']}{self.service['CLUSTER']}")
        assert len(self.ns.names("statefulsets", "raycomponents/name=s")) == 1, "a service kept its old cluster"
        assert self.secrets() == secrets, "a generated secret changed"
        twice = [name for name, count in Counter(self.ledger.read_text().split()).items() if count > 1]
        assert not twice, f"ran twice: {twice}"

    def open_a_released_stack(self):
        """Returns its secrets. Nothing but a helper may restart."""
        release = self.ledger.with_name("release")
        release.mkdir()
        run("git", "-C", ROOT, "archive", "--output", release / "code.tar", RELEASED, "raycomponents")
        run("tar", "-xf", "code.tar", cwd=release)
        with mock.patch.dict(self.stack.env, PYTHONPATH=str(release)):
            self.configured().up()
        eventually(lambda: self.ns.result_of("m") and self.ns.result_of("r") and not self.ns.get("pod", "m-worker-0"))
        secrets, code = self.secrets(), self.ns.get("configmap", "c-agent")["data"]
        before = self.ns.lives(kept := "raycomponents/role notin (autoscaler,keeper)")
        self.check(secrets)
        assert changed(before, self.ns.lives(kept)) == []
        news = "new" if code != self.ns.get("configmap", "c-agent")["data"] else "the same"
        print(f"A stack of {RELEASED} opened whole. The code for its pods is {news}.", flush=True)
        return secrets

    def perform(self, steps):
        weights = {
            self.scale: 4,
            self.move_bounds: 3,
            self.add_or_remove_a_group: 3,
            self.edit_a_group: 1,
            self.edit_the_head: 1,
            self.run_a_job_again: 4,
            self.edit_the_service: 1,
            self.kill_a_head: 2,
            self.kill_a_worker: 2,
            self.kill_a_helper: 4,
            self.interrupt_an_up: 3,
            self.restart_the_api_server: 1,
        }
        secrets = self.open_a_released_stack()
        for number, step in enumerate(self.random.choices(list(weights), weights.values(), k=steps), start=1):
            print(f"{time.strftime('%T')} {number} {step.__name__.replace('_', ' ')}", flush=True)
            step()
            self.check(secrets)
        self.stack.destroy()
        began = len(self.ledger.read_text().split())
        print(f"{steps} steps passed. Of {self.runs.total()} runs asked for, {began} began.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m dev.drill", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    heed_ctrl_c()
    with tempfile.TemporaryDirectory() as folder:
        drill = Drill(folder, options.seed)
        try:
            drill.perform(options.steps)
        except Exception:
            print(drill.ns.describe())
            raise
        finally:
            drill.ns.remove()
