import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys, threading, time
from raycomponents.agent.runtime import in_background, termination

def receive():
    time.sleep(0.1)
    receiver = threading.main_thread() if sys.argv[1] == "main" else threading.current_thread()
    signal.pthread_kill(receiver.ident, signal.SIGTERM)

terminated = termination()
in_background(receive)
terminated.wait()
"""


@pytest.mark.parametrize("thread", ["main", "another"])
def test_an_agent_stops_whichever_thread_the_kernel_hands_the_signal_to(thread):
    assert subprocess.run([sys.executable, "-c", PROGRAM, thread], timeout=5).returncode == 0
