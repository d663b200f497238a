"""The types of spec fields. Each takes what people type ("3" for 3), but never guesses at a lost spelling."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pulumi import Output
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema
from pydantic_core import CoreSchema, core_schema

from . import names, quantities
from .errors import ConfigError

SHAPE_IS_PLAIN = "cannot be an Output: it decides which objects exist, so it must be known at preview"


def plain(value: object) -> object:
    if isinstance(value, Output):
        raise ValueError(SHAPE_IS_PLAIN)
    return value


def whole_number(value: object) -> int:
    if isinstance(plain(value), str) and re.fullmatch(r"-?[0-9]{1,18}", str(value).strip()):
        return int(str(value))
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        return int(value)
    raise ValueError("must be a whole number")


def port_number(value: object) -> int:
    if not 1 <= (port := whole_number(value)) <= 65535:
        raise ValueError("must be from 1 to 65535")
    return port


def flag(value: object) -> bool:
    if isinstance(plain(value), bool | str) and str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    raise ValueError("must be true or false")


def text(value: object) -> str:
    if isinstance(plain(value), bool | float):
        raise ValueError("must be text: put it in quotes, since YAML respells such values (1.10 as 1.1, True as true)")
    if not isinstance(value, str | int):
        raise ValueError("must be text")
    if "\0" in str(value):
        raise ValueError("must not hold a NUL character")
    return str(value)


def _number(value: object) -> object:
    if isinstance(plain(value), bool):
        raise ValueError("must be a number")
    return value


@dataclass(frozen=True)
class Late:
    """Text that may come from another resource. `check` runs now, or once the Output is known."""

    check: Callable[[str], str] = str

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(
            lambda value, info: self.validate(value, info.field_name or "value"),
            json_schema_input_schema=core_schema.union_schema([core_schema.str_schema(), core_schema.int_schema()]),
        )

    def validate(self, value: object, field: str) -> str | Output[str]:
        if not isinstance(value, Output):
            return self.check(text(value))

        def once_known(known: object) -> str:
            try:
                return self.check(text(known))
            except ValueError as error:
                raise ConfigError.at(field, message=f"the value of this Output {error}") from None

        return value.apply(once_known)


Text = str | Output[str]
AnyText = Annotated[Text, Late()]
Image = Annotated[Text, Late(names.image)]
DnsLabel = Annotated[Text, Late(names.dns_label)]
DnsName = Annotated[Text, Late(names.dns_name)]

PlainText = Annotated[str, BeforeValidator(text)]
EntryName = Annotated[PlainText, AfterValidator(names.entry_name)]
ShortName = Annotated[PlainText, AfterValidator(names.dns_label)]
AbsolutePath = Annotated[PlainText, AfterValidator(names.absolute_path)]
LabelKey = Annotated[PlainText, AfterValidator(names.label_key)]
Labels = dict[LabelKey, Annotated[Text, Late(names.label_value)]]
Annotations = dict[LabelKey, AnyText]

Flag = Annotated[bool, BeforeValidator(flag)]
Count = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(whole_number)]
Positive = Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(whole_number)]
Port = Annotated[int, Field(ge=1, le=65535), BeforeValidator(whole_number)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_number)]

_QUANTITY_SCHEMA = WithJsonSchema({"type": ["string", "number"], "format": "quantity"})
Quantity = Annotated[str | float, PlainValidator(lambda value: quantities.spelled(plain(value))), _QUANTITY_SCHEMA]
Bytes = Annotated[str | int, PlainValidator(lambda value: quantities.spelled_bytes(plain(value))), _QUANTITY_SCHEMA]
