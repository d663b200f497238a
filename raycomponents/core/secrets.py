"""Values that may be secret. They reach pods through a Secret, never through a pod spec."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import pulumi
from pulumi import Output
from pydantic import PlainValidator

from .errors import Fault, checked_items, suggestion
from .fields import AnyText, DnsName, Flag, Late, PlainText, text
from .spec import Spec
from .yaml_files import MAX_DEPTH

# YAML takes only a plain space as the end of `secure:`. With another kind, or none, it reads all of it as one word.
_ODD_SPACE = r"(?:[^\S \t\r\n]|[\u200b\u2060\ufeff])"
_MISTYPED_SECURE = re.compile(rf"{_ODD_SPACE}+secure(:|$)|secure{_ODD_SPACE}+(:|$)|secure:({_ODD_SPACE}|v1:)")
RETYPE_SECURE = (
    "`secure:` has a non-breaking space beside it, or no space after it, so it is read as plain text; "
    "retype it with plain spaces"
)


class SecretKeyRef(Spec):
    """One key of a Secret that already exists."""

    name: DnsName
    """The Secret, in the same namespace."""
    key: AnyText
    """The key in it."""
    optional: Flag = False
    """Start the pod even if the key is missing."""


class SecretSource(Spec):
    """Where a secret value comes from. Give one of the two."""

    config_secret: PlainText | None = None
    """A name under the stack's `secrets`."""
    secret_key_ref: SecretKeyRef | None = None
    """A key of an existing Secret."""

    def faults(self) -> Iterator[Fault]:
        if (self.config_secret is None) == (self.secret_key_ref is None):
            yield Fault((), "give either configSecret or secretKeyRef")


def config_secret(name: str) -> Output[str]:
    secrets = _config_secrets()
    if name not in secrets:
        remedy = f"Set it with: pulumi config set --secret --path secrets.{name}"
        raise ValueError(f"there is no secret named {name} ({suggestion(name, secrets)}). {remedy}")
    if is_mistyped_secure(value := secrets[name]):
        raise ValueError(f"in secrets.{name}, {RETYPE_SECURE}")
    return Output.secret(text(value))


def is_mistyped_secure(value: object) -> bool:
    return any(_MISTYPED_SECURE.match(str(word)) for word in (value if isinstance(value, dict) else [value]))


def _config_secrets() -> dict[str, Any]:
    try:
        secrets = json.loads(pulumi.Config("raycomponents").get("secrets") or "{}")
    except json.JSONDecodeError:  # Its text would quote the secrets.
        secrets = None
    if not isinstance(secrets, dict):
        raise ValueError("the stack's `secrets` must be a mapping of names to secret values")
    return secrets


def _secret_or_text(value: object) -> str | Output[str] | SecretSource:
    if not isinstance(value, Mapping | SecretSource):
        return Late().validate(value, "env")
    source = SecretSource.parse(value)
    return config_secret(source.config_secret) if source.config_secret is not None else source


MaybeSecret = Annotated[
    str | Output[str] | SecretSource | Mapping[str, Any],
    PlainValidator(_secret_or_text, json_schema_input_type=str | int | SecretSource),
]


def _with_secrets(tree: Any, depth: int = 0) -> Any:
    """A checked copy of free-form data, with each {configSecret: name} replaced by its secret Output."""
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} levels deep")
    if isinstance(tree, Mapping) and set(tree) == {"configSecret"}:
        return config_secret(text(tree["configSecret"]))
    if isinstance(tree, Mapping) and set(tree) == {"secretKeyRef"}:
        raise ValueError("secretKeyRef cannot be used here; use configSecret, or put it in the cluster's env")
    if isinstance(tree, Mapping):
        return _children_with_secrets({str(key): value for key, value in tree.items()}, depth)
    if isinstance(tree, list | tuple):
        return list(_children_with_secrets(dict(enumerate(tree)), depth).values())
    if not isinstance(tree, str | int | float | Output | None):
        raise ValueError("must be text, a number, true, false, a list or a mapping")
    return tree


def _children_with_secrets(children: dict[Any, Any], depth: int) -> dict[Any, Any]:
    return checked_items(children.items(), lambda _, child: _with_secrets(child, depth + 1))


def _document(value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("must be a mapping, not YAML inside a string")
    return dict(_with_secrets(value))


# A document of Ray's, such as a runtime environment, which we pass on without remodelling it.
Document = Annotated[dict[str, Any], PlainValidator(_document, json_schema_input_type=dict[str, Any])]
