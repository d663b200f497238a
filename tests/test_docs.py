"""The config and Python in the docs run under mocks, and their links lead somewhere."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
import yaml

from raycomponents import from_config
from raycomponents.testing import run
from tests.importers.samples import cluster, mpi_job

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{index}")
        for page in PAGES
        for index, block in enumerate(re.findall(f"(?s)```{language}\n(.*?)```", page.read_text()))
    ]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with all that the examples refer to."""
    for folder in ("src", "app"):
        shutil.copytree(ROOT / "tests/code", tmp_path / folder)
    (tmp_path / "legacy").mkdir()
    for file, manifest in {"ray-cluster.yaml": cluster(), "pi.yaml": {**mpi_job(), "metadata": {"name": "pi"}}}.items():
        (tmp_path / "legacy" / file).write_text(yaml.safe_dump(manifest))
    [base] = [block.values[0] for block in blocks("yaml") if block.values[0].startswith("# base.yaml")]
    (tmp_path / "base.yaml").write_text(base)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("block", blocks("yaml"))
def test_config(block, project):
    document = yaml.safe_load(block)
    result = run(from_config, {**document.get("config", document), "secrets": {"hf": "a", "redis": "b"}})
    assert result.objects("StatefulSet")


@pytest.mark.parametrize("block", blocks("python"))
def test_python(block, project):
    Path("example.py").write_text(block)
    result = run(lambda: runpy.run_path("example.py"))
    assert result.objects() or "assert " in block


def test_the_library_examples_own_test(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/library")
    runpy.run_path(str(ROOT / "examples/library/test_platform_team.py"))["test_workers_run_as_the_trainer"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
