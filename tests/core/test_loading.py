import subprocess
import sys

PROGRAM = """
import gc, weakref

class Cycle:
    def __init__(self):
        self.me = self

cycle = Cycle()
seen = weakref.ref(cycle)
from raycomponents import RayCluster
del cycle
gc.collect()
print(seen(), gc.isenabled())
"""


def test_a_programs_own_garbage_is_still_collected():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "None True\n"
