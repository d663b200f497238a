"""The config reference, in Markdown, from the specs. Keys that several specs share are listed once."""

import inspect
import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from ..agent.runtime import Json
from ..core.spec import Spec
from ..stack.spec import StackSpec

_PREFACE = """\
# Config reference

<!-- Written by `raycomponents schema --markdown > docs/reference.md`. Edit the specs, not this page. -->

Every key of a stack's config. The Python components take the same keys, or their `snake_case` forms. Entries and
roles also take `extends`, which names presets. A quantity is written as in Kubernetes: `500m`, `2`, `4Gi`.
"""
_WORDS = {"string": "text", "integer": "integer", "number": "number", "boolean": "true or false"}


def reference() -> str:
    return "\n".join([_PREFACE, *map(_section, _in_reading_order(StackSpec, []))])


def _in_reading_order(spec: type[Spec], found: list[type[Spec]]) -> list[type[Spec]]:
    """Each spec is followed by those that it is the first to mention."""
    if spec not in found:
        found.append(spec)
        mentioned = re.findall(r'"#/\$defs/(\w+)"', json.dumps(_own_keys(spec)))
        for other in (*_bases(spec), *(_specs()[name] for name in mentioned)):
            _in_reading_order(other, found)
    return found


@cache
def _specs() -> dict[str, type[Spec]]:
    def descendants(spec: type[Spec]) -> Iterator[type[Spec]]:
        for child in spec.__subclasses__():
            yield child
            yield from descendants(child)

    return {spec.__name__: spec for spec in descendants(Spec) if spec.__module__.startswith("raycomponents.")}


@cache
def _schema(spec: type[Spec]) -> Json:
    return spec.model_json_schema()


def _bases(spec: type[Spec]) -> list[type[Spec]]:
    return [base for base in spec.__bases__ if issubclass(base, Spec) and base is not Spec]


def _own_keys(spec: type[Spec]) -> Json:
    own = {spec.model_fields[name].alias for name in inspect.get_annotations(spec) if name in spec.model_fields}
    return {key: schema for key, schema in _schema(spec)["properties"].items() if key in own}


def _section(spec: type[Spec]) -> str:
    paragraphs = [f"## {spec.__name__}", inspect.cleandoc(spec.__doc__ or "")]
    if bases := _bases(spec):
        paragraphs.append(f"Takes all the keys of {' and '.join(_link(base.__name__) for base in bases)}.")
    required = _schema(spec).get("required", [])
    if rows := [_row(key, schema, key in required) for key, schema in _own_keys(spec).items()]:
        paragraphs.append("\n".join(["| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows]))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _row(key: str, schema: Json, is_required: bool) -> str:
    default = schema.get("default")
    shown = "" if default in (None, "", []) or isinstance(default, dict) else _code(default)
    meaning = " ".join(schema.get("description", "").split()).replace("|", "\\|")
    return f"| `{key}` | {_type(schema)} | {'required' if is_required else shown} | {meaning} |"


def _type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "anything"
    if "$ref" in schema:
        return _link(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        words = dict.fromkeys(_type(each) for each in schema["anyOf"] if each.get("type") != "null")
        # Text may be written as a bare number, which is not worth a mention each time.
        return " or ".join(word for word in words if word != "integer" or "text" not in words)
    if "enum" in schema or "const" in schema:
        return " or ".join(map(_code, schema.get("enum") or [schema["const"]]))
    if schema.get("type") == "array":
        return f"list of {_type(schema.get('items'))}"
    if schema.get("type") == "object":
        values = _type(schema.get("additionalProperties"))
        return "mapping" if values == "anything" else f"map of {values}"
    return "quantity" if schema.get("format") == "quantity" else _WORDS.get(str(schema.get("type")), "anything")


def _link(name: str) -> str:
    return f"[{name}](#{name.lower()})"


def _code(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"
