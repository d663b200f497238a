"""The examples and the committed stacks, run as they stand."""

import json
import os
import re
import shutil
import sys

import pytest
import yaml

from tests.e2e.harness import ROOT, Namespace, Stack, eventually, http, run

EXAMPLES = ROOT / "examples"


def test_the_dev_stack(tmp_path, namespace):
    stack = Stack(tmp_path, namespace)
    config = yaml.safe_load((ROOT / "Pulumi.dev.yaml").read_text())["config"]
    stack.configure(
        **{key.partition(":")[2]: value for key, value in config.items() if not key.endswith(":namespace")}
    ).up()
    assert namespace.hosts_of_tasks("demo") == ["demo-cpu-0", "demo-cpu-1"]
    assert namespace.result_of("hello")["exit_code"] == 0
    assert "rank 3 of 4 on hello-worker-1" in namespace.logs("raycomponents/role=launcher")
    stack.destroy()


def test_getting_started(stack):
    """Its commands as written, less the installation, with this test's namespace and no questions asked."""
    commands = "".join(re.findall("(?s)```sh\n(.*?)```", (ROOT / "docs/getting-started.md").read_text()))
    script = re.sub(r"\bml\b", stack.namespace.name, commands[commands.index("pulumi stack init") :])
    stack.write({"src/etl.py": "import os; print('token:', os.environ['HF_TOKEN'])"})
    env = {**stack.env, "PULUMI_SKIP_CONFIRMATIONS": "true"}
    output = run("bash", "-ec", script, cwd=stack.folder, env=env, timeout=180).stdout
    assert "2 cpu.floor" in output
    assert "token: my-token" in output
    assert stack.namespace.leftovers() == []


def test_the_prod_stack_passes_the_servers_checks(stack):
    config = yaml.safe_load((ROOT / "Pulumi.prod.yaml").read_text())["config"]
    stack.configure(**{key.partition(":")[2]: value for key, value in config.items() if not key.endswith(":namespace")})
    assert "train-gpu" in stack.pulumi("preview").stdout


def test_the_ray_data_job(tmp_path, namespace):
    Stack(tmp_path, namespace, EXAMPLES / "ray-data").configure().up()
    assert "the word 'the' occurs 1000 times" in namespace.logs("raycomponents/role=supervisor")


def test_the_serve_application(tmp_path, namespace):
    Stack(tmp_path, namespace, EXAMPLES / "serve").configure().up()
    address = namespace.get("service", "greeter-serve-svc")["spec"]["clusterIP"]
    assert eventually(lambda: http(f"http://{address}:8000/?name=Ada")[0] == 200, 5)
    assert http(f"http://{address}:8000/?name=Ada")[1] == "Hello, Ada!"


def test_the_automation_api(tmp_path, namespace):
    env = {**os.environ, "PULUMI_BACKEND_URL": f"file://{tmp_path}"}
    output = run(sys.executable, EXAMPLES / "automation/run_once.py", namespace.name, env=env, cwd=tmp_path).stdout
    assert output == "the job's update succeeded\n"
    assert namespace.leftovers() == []


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The work tree as a git repository of its own, so that what is not committed yet is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "raycomponents", folder / "raycomponents", ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, folder)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m."],
    ):
        run("git", *command, cwd=folder)
    return folder


def test_a_wheel_and_a_git_url_install_the_same_files_and_deploy(repository, tmp_path, namespace):
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation"]
    run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, repository)
    sources = {"wheel": next(tmp_path.glob("*.whl")), "git": f"git+file://{repository}"}
    for name, source in sources.items():
        run(*pip, "install", *offline, "--no-compile", "--target", tmp_path / name, source)
    run("diff", "-r", *(tmp_path / name / "raycomponents" for name in sources))
    run("diff", "-r", "--exclude=__pycache__", ROOT / "raycomponents", tmp_path / "wheel/raycomponents")

    stack = Stack(tmp_path / "project", namespace, EXAMPLES / "library")
    stack.env["PYTHONPATH"] = str(tmp_path / "wheel")
    used = run(
        sys.executable, "-c", "import raycomponents; print(raycomponents.__file__)", cwd=stack.folder, env=stack.env
    )
    assert used.stdout.startswith(str(tmp_path / "wheel"))
    stack.set("apiKey", "0123456789", "--secret").up()
    made = Namespace.existing(stack.outputs()["namespace"])
    assert "the key has 10 characters" in made.logs("raycomponents/role=supervisor")
    assert made.hosts_of_tasks("train") == ["train-cpu-0"]
    assert "0123456789" not in json.dumps(made.all("pods,statefulsets,configmaps"))
    stack.up("--expect-no-changes")
    stack.pulumi("destroy", "--yes", "--skip-preview")


RENAMED = """
    import os, pulumi
    from raycomponents import RayCluster

    def stamp(args):
        if "metadata" in args.props:
            args.props["metadata"]["labels"]["stamped"] = "yes"
        return pulumi.ResourceTransformResult(args.props, args.opts)

    name = os.environ["NAME"]
    options = pulumi.ResourceOptions(aliases=[pulumi.Alias(name="old")], transforms=[stamp], protect=True)
    RayCluster(name, {"name": "kept", "namespace": os.environ["NAMESPACE"], "image": "none", "suspend": True}, options)
"""


def test_aliases_transforms_and_protect_reach_the_children(stack):
    ns = stack.namespace
    stack.write({"__main__.py": RENAMED}).env.update(NAME="old", NAMESPACE=ns.name)
    stack.up()
    made = {each["metadata"]["uid"] for each in ns.all("statefulsets,services,secrets", "stamped=yes")}
    assert len(made) == 4
    stack.env["NAME"] = "new"
    stack.up()
    assert {each["metadata"]["uid"] for each in ns.all("statefulsets,services,secrets")} == made
    assert "protect" in stack.pulumi("destroy", "--yes", "--skip-preview", check=False).stdout
    assert ns.get("statefulset", "kept-head")
