"""Reads YAML as Pulumi and Kubernetes do, and refuses quickly what would mislead or explode."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

MAX_BYTES = 10_000_000
MAX_VALUES = 1_000_000
MAX_DEPTH = 64
_CHARACTERS_PER_VALUE = 20

_TAG = "tag:yaml.org,2002:"
_OLD_FLAGS = "[yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF"
# YAML 1.1 would also read no as false, 12:30 as 750, and 2024-01-01 as a date.
_RESOLVERS = {
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9_]{0,30}|0[0-7]{1,30}|0x[0-9a-fA-F]{1,30})",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "null": "~|null|Null|NULL|",
    "merge": "<<",
    "bare": f"[-+]?[0-9]+[eE][-+]?[0-9]{{1,2}}|{_OLD_FLAGS}",
}
# What a file picks up when it is typed in another editor or pasted from a page.
_SLIPS = {
    rb"\A\s*```": "remove the lines with ```",
    rb"(?m)^ *\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}".encode(): "the file has non-breaking spaces; replace them with plain ones",
}


class _Spelled(int):
    """A number such as 007, which is still 007 where text is wanted."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _Bare(str):
    """1e-3 or no, without quotes. It is text, unless `as_typed` is asked what it means."""


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {
        None: [(f"{_TAG}{tag}", re.compile(f"(?:{pattern})$")) for tag, pattern in _RESOLVERS.items()]
    }

    def construct_number(self, node: yaml.ScalarNode) -> int:
        number = self.construct_yaml_int(node)
        if str(number) == node.value:
            return number
        spelled = _Spelled(number)
        spelled.spelling = node.value
        return spelled


_Loader.add_constructor(f"{_TAG}int", _Loader.construct_number)
_Loader.add_constructor(f"{_TAG}bare", lambda _, node: _Bare(node.value))


def as_typed(value: Any, *, old_flags: bool = False) -> Any:
    """For a value that no spec gives a type. With `old_flags`, its file is for a reader that takes no for false."""
    if not isinstance(value, _Bare):
        return value
    if re.fullmatch(_OLD_FLAGS, value):
        if old_flags:
            raise ValueError(
                "is true or false to KubeRay, and text to Pulumi; write true or false, or put it in quotes"
            )
        return value
    if not re.search("[eE][-+]", value):
        raise ValueError("could be a number or text, such as a commit; write it like 1.0e+3, or put it in quotes")
    return float(value)


def read_documents(path: Path) -> list[Any]:
    try:
        with path.open("rb") as file:
            return parse_documents(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None


def parse_documents(content: bytes) -> list[Any]:
    """The documents that are not empty. A fault is a ValueError that names its line, and never quotes the file."""
    if len(content) > MAX_BYTES:
        raise ValueError(f"is larger than {MAX_BYTES // 10**6} MB; split it")
    try:
        _check_size(content)
        return [document for document in _construct(_Loader(content)) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = next((f" ({hint})" for pattern, hint in _SLIPS.items() if re.search(pattern, content)), "")
        raise ValueError(f"{line}is not valid YAML: {error.problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"is not text at byte {error.position} ({error.reason}); save it as UTF-8") from None


def _construct(loader: _Loader) -> Iterator[Any]:
    while loader.check_node():
        node = loader.get_node()
        _check_keys(node, set())
        yield loader.construct_document(node)


def _check_size(content: bytes) -> None:
    """Counts what the aliases would expand to, without expanding them."""
    anchored: dict[str, tuple[int, int]] = {}
    open_nodes: list[tuple[str | None, int, int]] = []
    count = deepest = 0
    for event in yaml.parse(content, _Loader):
        _check_tag(event)
        if isinstance(event, yaml.AliasEvent):
            # An alias of a node that is still open holds itself.
            is_open = any(anchor == event.anchor for anchor, _, _ in open_nodes)
            values, depth = (MAX_VALUES, 0) if is_open else anchored.get(str(event.anchor), (1, 0))
            count, deepest = count + values, max(deepest, len(open_nodes) + depth)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, count, deepest))
            count, deepest = count + 1, len(open_nodes)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count_before, deepest_before = open_nodes.pop()
            anchored[str(anchor)] = (count - count_before, deepest - len(open_nodes))
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.ScalarEvent):
            # Long text weighs more, or a few aliases of it could fill the memory.
            values = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            anchored[str(event.anchor)] = (values, 0)
            count += values
        if count > MAX_VALUES or deepest > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            line = event.start_mark.line + 1 if event.start_mark else "?"
            raise ValueError(f"line {line}: has more than {limits} once its aliases are expanded")


def _check_tag(event: yaml.Event) -> None:
    """PyYAML crashes on `!!bool maybe`, and other tags make values that JSON does not have."""
    tag = (getattr(event, "tag", None) or "!").removeprefix(_TAG)
    fits = isinstance(event, yaml.ScalarEvent) and tag in _RESOLVERS and re.fullmatch(_RESOLVERS[tag], event.value)
    if not fits and tag not in ("!", "str", "map", "seq"):
        line = event.start_mark.line + 1 if event.start_mark else "?"
        raise ValueError(f"line {line}: has a YAML tag that cannot be used here; remove it, or put the value in quotes")


def _check_keys(node: yaml.Node | None, seen: set[int]) -> None:
    if not isinstance(node, yaml.CollectionNode) or id(node) in seen:
        return
    seen.add(id(node))
    lines: dict[str, int] = {}
    for item in node.value:
        key, value = item if isinstance(node, yaml.MappingNode) else (None, item)
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in lines:
                raise ValueError(
                    f"line {key.start_mark.line + 1}: {key.value} is already set on line {lines[key.value]}"
                )
            lines[key.value] = key.start_mark.line + 1
        _check_keys(value, seen)
