import queue
import threading
from types import SimpleNamespace

from raycomponents.agent.dashboard import Dashboard
from raycomponents.agent.kube import Mirror
from tests.mocks import cluster, pod


def mirror_after(events):
    caught_up = queue.SimpleQueue()

    def watch(*_, **__):
        for kind, number in events:
            yield {"type": kind, "object": {"metadata": {"uid": str(number), "resourceVersion": "1"}}}
        caught_up.put(True)
        threading.Event().wait()

    api = SimpleNamespace(search=lambda *_: {"items": [], "metadata": {"resourceVersion": "1"}}, watch=watch)
    mirror = Mirror(api, "pods", threading.Event())
    caught_up.get(timeout=10)
    return mirror


def test_pods_that_come_and_go_for_months_do_not_fill_the_memory():
    removed = mirror_after((kind, number) for number in range(5000) for kind in ("ADDED", "DELETED")).removed
    assert len(removed) < 300
    assert "4999" in removed


def test_a_loss_of_all_pods_at_once_is_remembered_whole():
    assert len(mirror_after((kind, number) for kind in ("ADDED", "DELETED") for number in range(2000)).removed) == 2000


def test_a_token_variable_of_the_users_own_means_nothing_without_authentication():
    head = pod(cluster(auth={"enabled": False}, env={"RAY_AUTH_TOKEN": "for another cluster"}), "c-head")
    assert Dashboard(api=None, pods=None)._authorization(head) == {}
