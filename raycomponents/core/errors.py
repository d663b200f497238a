"""Faults in what a user gave us, each with its path."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import pulumi

from ..agent.text import printable

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Fault:
    path: KeyPath
    message: str

    def under(self, *prefix: str | int) -> "Fault":
        return Fault((*prefix, *self.path), self.message)

    def __str__(self) -> str:
        where = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path).removeprefix(".")
        return printable(f"{where}: {self.message}" if where else self.message)


class ConfigError(pulumi.RunError, ValueError):
    """Every fault that was found. Pulumi shows it without a traceback."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = list(dict.fromkeys(faults))
        count = "1 fault" if len(self.faults) == 1 else f"{len(self.faults)} faults"
        super().__init__("\n  ".join([f"{count} in the configuration:", *map(str, self.faults)]))

    @classmethod
    def at(cls, *path: str | int, message: str) -> "ConfigError":
        return cls([Fault(path, message)])


def refuse(faults: Iterable[Fault]) -> None:
    if found := list(faults):
        raise ConfigError(found)


@contextmanager
def gathering(faults: list[Fault], *prefix: str | int) -> Iterator[None]:
    """Adds the block's faults to `faults` and carries on, so that one run reports them all."""
    try:
        yield
    except ConfigError as error:
        faults.extend(fault.under(*prefix) for fault in error.faults)
    except ValueError as error:  # How a check of a single value says no.
        faults.append(Fault(prefix, str(error)))


@contextmanager
def under(*prefix: str | int) -> Iterator[None]:
    faults: list[Fault] = []
    with gathering(faults, *prefix):
        yield
    refuse(faults)


def checked_items(items: Iterable[tuple[Any, Any]], check: Callable[[Any, Any], Any]) -> dict[Any, Any]:
    """By key, what `check` makes of each key and item. The faults of all are raised together, each under its key."""
    faults: list[Fault] = []
    checked = {}
    for key, item in items:
        with gathering(faults, key):
            checked[key] = check(key, item)
    refuse(faults)
    return checked


def suggestion(word: object, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The remedy for an unknown word: its nearest neighbour, or else the choices."""
    choices = {choice.lower(): choice for choice in known}
    if close := get_close_matches(str(word).lower(), choices, n=1, cutoff=cutoff):
        return f"did you mean {choices[close[0]]}?"
    return f"choose from {', '.join(sorted(choices.values()))}" if choices else "none is defined"
