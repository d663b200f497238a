import asyncio

import pytest

from raycomponents.cli.logs import PodLog

POD = {"metadata": {"name": "pod"}, "spec": {"containers": [{"name": "main"}]}}


class Kubelet:
    def __init__(self):
        self.log = []

    def write(self, count):
        """Four lines a second."""
        for number in range(len(self.log), len(self.log) + count):
            self.log.append(f"2020-01-01T00:00:{number / 4:012.9f}Z {number}")

    async def lines(self, _, **query):
        for line in self.log[-query.get("tailLines", 0) :]:
            if line[:19] >= query.get("sinceTime", "")[:19]:
                yield line


@pytest.mark.parametrize("tail", [None, 1, 2, 5])
@pytest.mark.parametrize("before", [6, 7, 8])
def test_a_stream_that_is_cut_loses_and_repeats_no_line(tail, before):
    kubelet, shown = Kubelet(), []
    log = PodLog(kubelet, POD, shown.append, {"tailLines": tail} if tail else {})
    for count in (before, 1, 9):
        kubelet.write(count)
        asyncio.run(log.print(follow=True))
    assert shown == [str(number) for number in range(before - tail if tail else 0, before + 10)]
