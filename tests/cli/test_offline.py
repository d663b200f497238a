import json
from pathlib import Path

import pytest
import yaml

from raycomponents.cli.yaml_output import as_yaml
from raycomponents.core.yaml_files import parse_documents

ROOT = Path(__file__).parents[2]
STACK = """\
encryptionsalt: v1:abc
config:
  kubernetes:context: prod
  raycomponents:secrets: {hf: {secure: "v1:ciphertext"}, plain: hunter2}
  raycomponents:rayJobs:
    etl:
      entrypoint: python etl.py
      workingDir: ./src
      cluster: {image: "ray:1", env: {A: {configSecret: hf}, B: {configSecret: plain}}}
"""
MANIFESTS = """\
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: old}
spec:
  headGroupSpec:
    template: {spec: {containers: [{name: ray-head, image: "rayproject/ray:2.61.0"}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: script}, data: {a: b}}
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text((ROOT / "Pulumi.yaml").read_text())
    (tmp_path / "Pulumi.prod.yaml").write_text(STACK)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/etl.py").write_text("print(1)")
    return tmp_path


def test_finds_the_only_stack_from_a_subfolder(project, cli):
    assert cli("validate", "-C", project / "src").stdout == "The stack prod is valid: RayJob/etl.\n"


def test_says_which_stacks_there_are(project, cli):
    (project / "Pulumi.dev.yaml").write_text("")
    assert "dev, prod" in cli("validate", "-C", project, exits=1).stderr
    assert "did you mean prod?" in cli("render", "-C", project, "-s", "prd", exits=1).stderr
    assert "RayJob/etl" in cli("validate", "-C", project, "-s", "acme/raycomponents/prod").stdout


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("entrypoint", "entrypiont", "did you mean entrypoint?"),
        ("python etl.py", "{secure: abc}", "holds a secret"),
        ("workingDir", "entrypoint", "line 8: entrypoint is already set on line 7"),
        ("./src", "!!binary aGk=", "Pulumi.prod.yaml"),
    ],
)
def test_faults(project, cli, before, after, message):
    (project / "Pulumi.prod.yaml").write_text(STACK.replace(before, after))
    assert message in cli("validate", "-C", project, exits=1).stderr
    verdict = json.loads(cli("validate", "-C", project, "--json", exits=1).stdout)
    assert any(message in fault["message"] for fault in verdict["faults"])


@pytest.mark.parametrize("layout", ["{{{}}}", "\n      {}"])
@pytest.mark.parametrize(
    "start",
    ["secure:\xa0", "secure:\u202f", "secure:\u200b", "secure:", "\xa0secure: ", "\xa0secure:\xa0", "secure\xa0: "],
)
def test_a_secure_value_with_an_odd_space_is_not_taken_for_text(project, cli, layout, start):
    secrets = f"config:\n  raycomponents:secrets:\n    hf: {layout.format(f'{start}v1:ciphertext')}\n"
    (project / "Pulumi.prod.yaml").write_text(secrets, encoding="utf-8")
    for command in ("validate", "render"):
        said = cli(command, "-C", project, exits=1).stderr
        assert "secrets.hf: `secure:` has a non-breaking space" in said
        assert "ciphertext" not in said


@pytest.mark.parametrize("text", ["secure", "secure:v1", "secure: yes", "Attention\xa0: secure:\xa0oui"])
def test_text_may_mention_secure(project, cli, text):
    (project / "Pulumi.prod.yaml").write_text(STACK.replace("python etl.py", json.dumps(text)))
    cli("validate", "-C", project)


def test_render_masks_every_secret(project, cli):
    text = cli("render", "-C", project).stdout
    objects = list(yaml.safe_load_all(text))
    secrets = [each for each in objects if each["kind"] == "Secret"]
    assert {value for each in secrets for value in each["stringData"].values()} == {"masked"}
    assert not any("data" in each for each in secrets)
    assert "hunter2" not in text
    assert objects == json.loads(cli("render", "-C", project, "--json").stdout)["items"]


def test_converted_config_is_valid(project, cli, monkeypatch):
    monkeypatch.chdir(project)
    assert "left out: ConfigMap/script" in cli("convert", "-", input=MANIFESTS).stderr
    (project / "Pulumi.prod.yaml").write_text(cli("convert", "-", "--others", "rest.yaml", input=MANIFESTS).stdout)
    names = [each["metadata"]["name"] for each in yaml.safe_load_all(cli("render").stdout)]
    assert {"old-head", "script"} <= set(names)
    assert "File exists" in cli("convert", "-", "--others", "rest.yaml", input=MANIFESTS, exits=1).stderr


@pytest.mark.parametrize("text", ["a: [", "just words", MANIFESTS.replace("headGroupSpec", "haedGroupSpec")])
def test_convert_refuses(cli, text):
    assert cli("convert", "-", input=text, exits=1).stdout == ""


def test_yaml_keeps_text_that_looks_like_something_else():
    words = ["y", "no", "1e3", "1.5e3", "0o17", "08", "1.10", "a\n b\n", "\x1b[1m"]
    assert parse_documents(as_yaml(words).encode()) == [words]
    assert as_yaml(words[:6]).splitlines() == [f"- '{word}'" for word in words[:6]]


def test_the_schema_takes_what_people_write(cli):
    schema = json.loads(cli("schema").stdout)
    group = schema["$defs"]["WorkerGroupSpec"]
    assert group["additionalProperties"] is False
    assert "extends" in group["properties"]
    assert "extends" not in schema["$defs"]["AuthSpec"]["properties"]
    assert {"type": "null"} in group["properties"]["env"]["anyOf"]
    assert "required" not in schema["$defs"]["RayJobSpec"]
    assert '"secure"' in json.dumps(schema["properties"]["config"]["properties"]["raycomponents:secrets"])


def test_the_reference_is_current(cli):
    committed = (ROOT / "docs/reference.md").read_text()
    assert committed == cli("schema", "--markdown").stdout, "run: raycomponents schema --markdown > docs/reference.md"
    assert committed.count("| `podTemplate` |") == 1
