"""Values that may be Outputs. Plain values stay plain, so that previews show them."""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from pulumi import Output

T = TypeVar("T")


def holds_output(tree: object) -> bool:
    if isinstance(tree, Mapping):
        return any(map(holds_output, tree.values()))
    if isinstance(tree, list | tuple):
        return any(map(holds_output, tree))
    return isinstance(tree, Output)


def then(tree: Any, function: Callable[[Any], T]) -> T | Output[T]:
    """Calls `function` on `tree`: now, or once the Outputs in it are known."""
    return Output.from_input(tree).apply(function) if holds_output(tree) else function(tree)


def map_outputs(tree: Any, function: Callable[[Output[Any]], Any]) -> Any:
    if isinstance(tree, Mapping):
        return {key: map_outputs(value, function) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [map_outputs(item, function) for item in tree]
    return function(tree) if isinstance(tree, Output) else tree


def to_json(tree: Any) -> str | Output[str]:
    return then(tree, lambda known: json.dumps(known, sort_keys=True))


def literal(text: str | Output[str]) -> str | Output[str]:
    """Keeps Kubernetes from expanding $(NAME) in a command, an argument or an env value."""
    return then(text, lambda known: str(known).replace("$", "$$"))


def digest(tree: Any, *, follow_secrets: bool = True) -> str | Output[str]:
    """A short, public hash of `tree`. It changes with the secrets in it only if `follow_secrets`."""

    def made_public(output: Output[Any]) -> Output[Any]:
        async def stand_in(value: Any) -> Any:
            if not await output.is_secret():
                return value
            return _fingerprint(json.dumps(value)) if follow_secrets else "secret"

        return Output.unsecret(output.apply(stand_in))

    text = to_json(map_outputs(tree, made_public))
    return then(text, lambda known: hashlib.sha256(known.encode()).hexdigest()[:10])


@cache
def _fingerprint(secret: str) -> str:
    """Slow on purpose: whoever can read pod specs must not be able to try guesses quickly."""
    return hashlib.scrypt(secret.encode(), salt=b"raycomponents", n=2**14, r=8, p=1, dklen=8).hex()
