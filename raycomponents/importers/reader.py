"""Reads a manifest so that no field can be dropped in silence: a key that nobody asks for is a fault."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..core import fields
from ..core.errors import Fault, KeyPath, gathering, suggestion
from ..core.yaml_files import parse_documents

T = TypeVar("T")


@dataclass
class Report:
    """What came up in one document. No message quotes a value that could be a secret."""

    faults: list[Fault] = field(default_factory=list)
    notes: list[Fault] = field(default_factory=list)
    readers: list["Reader"] = field(default_factory=list)

    def all_faults(self) -> list[Fault]:
        return [*self.faults, *(fault for reader in self.readers for fault in reader.unknown_keys())]


class Reader:
    """One mapping of a manifest. A faulty value reads as missing, so that one run finds every fault."""

    def __init__(self, value: object, path: KeyPath, report: Report) -> None:
        self.path, self.report = path, report
        self._values: Mapping[str, Any] = value if isinstance(value, Mapping) else {}
        self._asked: set[str] = set()
        report.readers.append(self)
        if not isinstance(value, Mapping | None):
            self.refuse(message="must be a mapping")

    def __contains__(self, key: str) -> bool:
        return self._values.get(key) is not None

    def __bool__(self) -> bool:
        return bool(self._values)

    def take(self, key: str) -> Any:
        self._asked.add(key)
        return self._values.get(key)

    def checked(self, key: str, check: Callable[[Any], T]) -> T | None:
        if (value := self.take(key)) is not None:
            with gathering(self.report.faults, *self.path, key):
                return check(value)
        return None

    def text(self, key: str) -> str | None:
        return self.checked(key, fields.text) or None

    def count(self, key: str) -> int | None:
        return self.checked(key, _count)

    def flag(self, key: str) -> bool:
        return bool(self.checked(key, _flag))

    def mapping(self, key: str) -> dict[str, Any]:
        """One whose keys are the user's own."""
        return self.checked(key, _mapping) or {}

    def embedded(self, key: str) -> dict[str, Any]:
        """A mapping that is written as YAML or JSON inside a string."""
        return self.checked(key, lambda value: embedded_mapping(fields.text(value).encode())) or {}

    def choice(self, key: str, *choices: str) -> str | None:
        def check(value: object) -> str:
            if value not in ("", *choices):
                raise ValueError(f"is not a known value; {suggestion(value, choices)}")
            return str(value)

        return self.checked(key, check) or None

    def section(self, key: str) -> "Reader":
        return Reader(self.take(key), (*self.path, key), self.report)

    def sections(self, key: str) -> list["Reader"]:
        items = self.checked(key, _list) or []
        return [Reader(item, (*self.path, key, index), self.report) for index, item in enumerate(items)]

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self:
                self.refuse(key, message="is required")

    def no_effect(self, *keys: str, because: str) -> None:
        for key in keys:
            if self._says_something(key):
                self.note(key, message=f"has no effect here: {because}")

    def unsupported(self, *keys: str, because: str) -> None:
        for key in keys:
            if self._says_something(key):
                self.refuse(key, message=f"is not supported: {because}")

    def note(self, *path: str | int, message: str) -> None:
        self.report.notes.append(Fault((*self.path, *path), message))

    def refuse(self, *path: str | int, message: str) -> None:
        self.report.faults.append(Fault((*self.path, *path), message))

    def unknown_keys(self) -> list[Fault]:
        unknown = [key for key in self._values if key not in self._asked]
        return [Fault((*self.path, str(key)), f"unknown key; {suggestion(key, self._asked)}") for key in unknown]

    def _says_something(self, key: str) -> bool:
        value = self.take(key)
        return value is not False and value not in (None, "", {}, [])


def embedded_mapping(content: bytes) -> dict[str, Any]:
    documents = parse_documents(content)
    if len(documents) > 1:
        raise ValueError("must hold one document")
    return _mapping(documents[0]) if documents else {}


def _count(value: object) -> int:
    if (number := fields.whole_number(value)) < 0:
        raise ValueError("must not be negative")
    return number


def _flag(value: object) -> bool:
    """kubectl reads YAML 1.1, which has more words for true and false."""
    words = {"yes": True, "on": True, "no": False, "off": False}
    return fields.flag(words.get(str(value).lower(), value))


def _mapping(value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("must be a mapping")
    return {str(key): item for key, item in value.items()}


def _list(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError("must be a list")
    return value
