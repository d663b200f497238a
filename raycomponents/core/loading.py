"""Importing large modules quickly."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def load(module: str) -> ModuleType:
    """An import makes many objects and no garbage. Searching them for some would add a third to its time."""
    if module in sys.modules or not gc.isenabled():
        return import_module(module)
    gc.disable()
    try:
        return import_module(module)
    finally:
        if not gc.get_freeze_count():
            # This makes them all old at once, without the two searches that they would have to survive.
            gc.freeze()
            gc.unfreeze()
        gc.enable()
