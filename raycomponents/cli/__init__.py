"""The `raycomponents` command: what Pulumi cannot do."""

import atexit
import gc
import sys

from .commands import command


def main() -> None:
    _start_and_end_sooner()
    command(prog_name="raycomponents")


def _start_and_end_sooner() -> None:
    # httpx would load Rich and Pygments, for a command line of its own.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # Imports make many objects and no garbage, and nothing needs collecting at the end.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
