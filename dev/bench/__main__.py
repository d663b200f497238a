"""Runs every trial for every contender, interleaved, and prints medians with their spread."""

import argparse
import sys
import traceback
from collections import defaultdict, deque
from contextlib import contextmanager
from itertools import product

from tests.e2e.harness import heed_ctrl_c

from . import floors, report, scale, trials
from .arena import Arena, api_proxy
from .contenders import Operators, Ours, TunedOperators

CONTENDERS = {"ours": Ours, "operator": Operators, "tuned": TunedOperators}
PARTS = [*(trial.__name__ for trial in trials.TRIALS), "floor", "scale"]

parser = argparse.ArgumentParser(prog="python -m dev.bench", description=__doc__)
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--who", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
parser.add_argument("--clusters", type=int, nargs="+", default=[1, 10, 100], help="how many to preview")
parser.add_argument("--publish", action="store_true", help="write the figures into docs/performance.md")
options = parser.parse_args()
results = defaultdict(lambda: defaultdict(list))
failures = []


def record(who, row, figure):
    results[row][who].append(figure)
    print(f"{figure:7.2f}  {who}: {row}", flush=True)


@contextmanager
def fresh_arena(api):
    arena = Arena(api)
    try:
        yield arena
    except Exception as error:  # The other trials are still worth their time.
        failures.append(error)
        print(arena.describe(), traceback.format_exc(), flush=True)
    finally:
        arena.clear()


def one_round(api, number):
    # Side by side, since the machine's pace drifts, and in turns, so that nobody always goes first.
    contenders = deque(CONTENDERS[name] for name in options.who)
    contenders.rotate(1 - number)
    for trial, contender in product((each for each in trials.TRIALS if each.__name__ in options.only), contenders):
        contender.start()
        with fresh_arena(api) as arena:
            for row, figure in trial(contender(arena), arena):
                record(contender.name, row, figure)
    for name, floor in floors.FLOORS if "floor" in options.only else ():
        with fresh_arena(api) as arena:
            for row, figure in floor(arena):
                record(name, row, figure)
    with fresh_arena(api) as arena:
        if "scale" in options.only:
            # Large previews take minutes, so they run once.
            for count in (each for each in options.clusters if each <= 10 or number == options.rounds):
                for measurement in scale.previews(arena, count):
                    record(*measurement)
            record(Ours.name, *scale.provider_round())


heed_ctrl_c()
with api_proxy() as proxy:
    for number in range(1, options.rounds + 1):
        one_round(proxy, number)
        if options.publish:
            report.publish(results)
print(*report.tables(results).values(), sep="\n\n")
sys.exit(f"{len(failures)} trials failed" if failures else 0)
