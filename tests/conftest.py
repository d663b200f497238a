import pytest
from hypothesis import settings

# Before its import, so that a failed check in there shows its values.
pytest.register_assert_rewrite("tests.e2e.harness")

from tests.e2e.harness import heed_ctrl_c  # noqa: E402

heed_ctrl_c()

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="run tests/e2e; a test that is skipped then fails")


def pytest_ignore_collect(collection_path, config):
    return True if collection_path.name == "e2e" and not config.getoption("cluster") else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("cluster"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def outputs_are_never_text(monkeypatch):
    monkeypatch.setenv("PULUMI_ERROR_OUTPUT_STRING", "1")
