"""Checks pieces of Kubernetes objects against the Pulumi SDK's own types.

The SDK and the provider both drop a misspelt key in silence, and let the later of two spellings win.
"""

import inspect
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pulumi import Output, _types
from pydantic_core import CoreSchema, core_schema

from . import fields, quantities
from .errors import Fault, checked_items, gathering, refuse, suggestion
from .loading import load


@dataclass(frozen=True)
class KubeType:
    """Marks a field as one of Kubernetes' own types, such as core.v1.Toleration. The result is in camelCase."""

    path: str

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.checked)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {"type": "object", "format": self.path.rpartition(".")[2]}

    def checked(self, value: object) -> dict[str, Any]:
        module, _, name = self.path.rpartition(".")
        return _object(value, getattr(load(f"pulumi_kubernetes.{module}"), f"{name}Args"))


@cache
def _fields_of(args_class: type) -> dict[str, tuple[str, Any]]:
    """Each accepted spelling of a field, with its Kubernetes name and its type."""
    types = _types.input_type_types(args_class)
    names = _types.input_type_py_to_pulumi_names(args_class)
    return {spelling: (name, types[name]) for python_name, name in names.items() for spelling in (python_name, name)}


def _object(value: object, args_class: type) -> dict[str, Any]:
    given = vars(value) if isinstance(value, args_class) else _mapping(value)
    known = _fields_of(args_class)
    faults: list[Fault] = []
    checked: dict[str, Any] = {}
    for key, item in given.items():
        with gathering(faults, str(key)):
            if key not in known:
                raise ValueError(f"unknown key; {suggestion(key, (name for name, _ in known.values()))}")
            name, kind = known[key]
            if name in checked:
                raise ValueError(f"is given in two spellings; keep {name}")
            checked[name] = _quantities(item) if name in ("limits", "requests") else _value(item, kind)
    refuse(faults or [Fault((name,), "is required") for name in _required(args_class) if checked.get(name) is None])
    return checked


@cache
def _required(args_class: type) -> list[str]:
    """Less `containers`, which our template already has."""
    parameters = inspect.signature(args_class).parameters.values()
    names = [_fields_of(args_class)[each.name][0] for each in parameters if each.default is each.empty]
    return [name for name in names if name != "containers"]


def _value(value: object, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if value is None or (isinstance(value, Output) and kind is str):
        return value
    if origin is Sequence:
        if not isinstance(fields.plain(value), list | tuple):
            raise ValueError("must be a list")
        return list(_items(dict(enumerate(typing.cast(Sequence[Any], value))), arguments[0]).values())
    if origin is Mapping:
        return _items(_mapping(value), arguments[1])
    if isinstance(kind, type) and _types.is_input_type(kind):
        return _object(value, kind)
    scalars = {str: fields.text, int: fields.whole_number, bool: fields.flag}
    return scalars[kind](value) if kind in scalars else value


def _items(items: Mapping[Any, Any], kind: Any) -> dict[Any, Any]:
    def check(key: object, item: object) -> Any:
        if item is None and isinstance(key, int):
            raise ValueError("is empty; remove it")
        return _quantity(item) if kind is quantities else _value(item, _types.unwrap_type(kind))

    return checked_items(items.items(), check)


def _quantities(value: object) -> dict[str, Any] | None:
    return None if value is None else _items(_mapping(value), quantities)


def _quantity(value: object) -> str | None:
    return None if value is None else quantities.spelled(fields.plain(value))


def _mapping(value: object) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        fields.plain(value)
        raise ValueError("must be a mapping")
    return value
