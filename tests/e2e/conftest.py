import pytest

from tests.e2e.harness import Namespace, Stack


@pytest.fixture
def namespace(request):
    marker = request.node.get_closest_marker("namespace_labels")
    made = Namespace(labels=marker.args[0] if marker else None)
    yield made
    made.remove()


@pytest.fixture
def stack(tmp_path, namespace):
    return Stack(tmp_path, namespace)


@pytest.fixture(scope="module")
def shared_stack(tmp_path_factory):
    """For tests that only look, or that each leave it as they found it."""
    made = Stack(tmp_path_factory.mktemp("shared"), Namespace())
    yield made
    made.namespace.remove()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call":
        found = [each.namespace if isinstance(each, Stack) else each for each in item.funcargs.values()]
        for namespace in {each for each in found if isinstance(each, Namespace)}:
            report.sections.append((f"namespace {namespace.name}", namespace.describe()))
    return report
