"""A JSON Schema of a stack's file. It takes all that the specs take, and the pieces that are merged into them."""

from typing import Any

from ..agent.runtime import Json
from ..stack.config import PREFIX
from ..stack.spec import StackSpec

_EXTENDS = {
    "description": "Presets to start from. Later ones win, and this mapping wins over all.",
    "type": ["string", "array", "null"],
    "items": {"type": "string"},
}
_SECURE = {"type": "object", "properties": {"secure": {"type": "string"}}, "required": ["secure"]}
# Specs take what people type, and `pulumi config set` writes some numbers and flags as text.
_ALSO_WRITTEN_AS: dict[str, Json] = {
    "integer": {"type": "string", "pattern": "^-?[0-9]+$"},
    "number": {"type": "string", "pattern": "^[0-9.]+$"},
    "boolean": {"enum": ["true", "false"]},
    "string": {"type": "integer"},
}


def stack_file_schema() -> Json:
    stack = StackSpec.model_json_schema()
    specs = {name: _lenient(_extendable(spec)) for name, spec in stack["$defs"].items()}
    stack["properties"]["secrets"]["additionalProperties"] = {"anyOf": [_SECURE, {"type": "string"}]}
    keys = {f"{PREFIX}{key}": value for key, value in _lenient(stack)["properties"].items()}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A Pulumi stack of raycomponents",
        "type": "object",
        # Other keys are Pulumi's, a provider's or the user's own.
        "properties": {"config": {"type": ["object", "null"], "properties": keys}},
        "$defs": specs,
    }


def _extendable(spec: Json) -> Json:
    """Entries and roles take `extends`. These are the specs that have pod options or helpers."""
    properties = spec.get("properties", {})
    if not properties.keys() & {"podTemplate", "helper"}:
        return spec
    return {**spec, "properties": {**properties, "extends": _EXTENDS}}


def _lenient(schema: Any) -> Any:
    """Nothing is required, since a preset or an included file may supply it."""
    if not isinstance(schema, dict) or schema in (_EXTENDS, _SECURE):
        return schema
    lenient = {key: value for key, value in schema.items() if key not in ("required", "title", "format")}
    if "properties" in schema:
        lenient["properties"] = {key: _or_null(_lenient(each)) for key, each in schema["properties"].items()}
    if isinstance(schema.get("additionalProperties"), dict):
        lenient["additionalProperties"] = _or_null(_lenient(schema["additionalProperties"]))
    if "items" in schema:
        lenient["items"] = _lenient(schema["items"])
    if "anyOf" in schema:
        lenient["anyOf"] = list(map(_lenient, schema["anyOf"]))
    spelling = None if "enum" in schema else _ALSO_WRITTEN_AS.get(str(schema.get("type")))
    return _or(lenient, spelling) if spelling else lenient


def _or_null(schema: Json) -> Json:
    """A null deletes what a preset or an included file has set."""
    return _or(schema, {"type": "null"})


def _or(schema: Json, other: Json) -> Json:
    about: Json = {key: schema[key] for key in ("description", "default") if key in schema}
    rules = {key: value for key, value in schema.items() if key not in about}
    choices = rules["anyOf"] if rules.keys() == {"anyOf"} else [rules]
    return {**about, "anyOf": choices if other in choices else [*choices, other]}
