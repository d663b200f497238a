"""The base of every spec: frozen, strict about keys, and worded for people."""

import ast
import inspect
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any, Protocol, TypeVar, runtime_checkable

from pulumi import Output
from pydantic import (
    BaseModel,
    ConfigDict,
    GetJsonSchemaHandler,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, ErrorDetails

from .errors import ConfigError, Fault, gathering, refuse, suggestion
from .fields import SHAPE_IS_PLAIN

S = TypeVar("S", bound="Spec")


@runtime_checkable
class Chosen(Protocol):
    """A field's value that is not plain data, and says what stands for it."""

    def chosen(self) -> Any: ...


_WORDING = {
    "missing": "is required",
    "dict_type": "must be a mapping",
    "model_type": "must be a mapping",
    "list_type": "must be a list",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
}


class Spec(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        populate_by_name=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls: type[S], args: S | Mapping[str, Any]) -> S:
        try:
            return cls.model_validate(args)
        except ValidationError as error:
            raise ConfigError(_faults_in(error)) from None

    def faults(self) -> Iterator[Fault]:
        """Rules that span several fields."""
        return iter(())

    def chosen(self) -> dict[str, Any]:
        """What differs from the defaults, as config spells it. Outputs stay in place."""
        return {
            to_camel(name): _as_config(getattr(self, name))
            for name, field in type(self).model_fields.items()
            if name in self.model_fields_set and getattr(self, name) != field.get_default(call_default_factory=True)
        }

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        """Reads the fields' docstrings only now. Pydantic's own option for that slows every program's start."""
        schema = handler(core)
        properties = handler.resolve_ref_schema(schema)["properties"]
        for spec in (each for each in reversed(cls.__mro__) if each.__module__.startswith("raycomponents.")):
            for name, description in _docstrings(spec).items():
                properties[to_camel(name)]["description"] = description
        return schema

    @model_validator(mode="wrap")
    @classmethod
    def _checked(cls: type[S], given: Any, validate: ModelWrapValidatorHandler[S]) -> S:
        if not isinstance(given, Mapping):
            return validate(given)
        faults: list[Fault] = []
        known = cls._known_keys(given, faults)
        try:
            spec = validate(known)
        except ValidationError as error:
            raise ConfigError([*faults, *_faults_in(error)]) from None
        with gathering(faults):
            faults.extend(spec.faults())
        refuse(faults)
        return spec

    @classmethod
    def _known_keys(cls, given: Mapping[Any, Any], faults: list[Fault]) -> dict[str, Any]:
        spellings = _spellings(cls)
        known: dict[str, Any] = {}
        for key, value in given.items():
            if key not in spellings:
                faults.append(Fault((str(key),), f"unknown key; {suggestion(key, spellings.values())}"))
            elif spellings[key] in known:
                faults.append(Fault((spellings[key],), "is given in two spellings; keep one"))
            elif value is not None:  # A key with nothing after it says nothing.
                known[spellings[key]] = value
        return known


@cache
def _spellings(spec: type[Spec]) -> dict[str, str]:
    return {spelling: to_camel(name) for name in spec.model_fields for spelling in (name, to_camel(name))}


@cache
def _docstrings(spec: type[Spec]) -> dict[str, str]:
    """By field, the text that follows it in the class's source."""
    definition: Any = ast.parse(inspect.getsource(spec)).body[0]
    return {
        ast.unparse(field.target): inspect.cleandoc(ast.literal_eval(following.value))
        for field, following in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr)
    }


def _as_config(value: Any) -> Any:
    if isinstance(value, Output):  # It claims to have every attribute.
        return value
    if isinstance(value, Chosen):
        return value.chosen()
    if isinstance(value, Mapping):
        return {key: _as_config(item) for key, item in value.items()}
    return [_as_config(item) for item in value] if isinstance(value, list) else value


def _faults_in(error: ValidationError) -> Iterator[Fault]:
    for detail in error.errors():
        path = tuple(key for key in detail["loc"] if key != "[key]")
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, ConfigError):
            yield from (fault.under(*path) for fault in cause.faults)
        else:
            yield Fault(path, str(cause) if cause else _reworded(detail))


def _reworded(detail: ErrorDetails) -> str:
    """Never quotes the input, which may be a secret."""
    if isinstance(detail["input"], Output):
        return SHAPE_IS_PLAIN
    return _WORDING.get(detail["type"], detail["msg"].replace("Input should", "must"))
