"""A cluster's token."""

import secrets
from dataclasses import dataclass, replace

from ..core.fields import Text
from ..core.late import digest
from ..core.merge import Manifest
from ..core.parts import Entry, Part
from ..core.pods import env_from_secret, env_list
from .cluster_spec import AuthSpec

TOKEN_KEY = "auth_token"
_ROTATION = "raycomponents/rotation"


def token_secret_name(entry_name: str) -> str:
    return f"{entry_name}-token"


@dataclass(frozen=True)
class Token:
    secret: Part | None
    """Only if we generate it."""
    reference: Manifest | None
    rotation: str

    @classmethod
    def of(cls, entry: Entry, spec: AuthSpec, *, side_by_side: bool) -> "Token":
        """With `side_by_side`, a rotated token gets a new Secret, since the old one is still in use."""
        if not spec.enabled:
            return cls(None, None, "")
        if given := spec.secret_key_ref:
            return cls(None, {"name": given.name, "key": given.key}, spec.rotation)
        suffix = f"-{digest(spec.rotation)}" if side_by_side and spec.rotation else ""
        secret = entry.generated_secret(token_secret_name(entry.name) + suffix, {TOKEN_KEY: secrets.token_hex(32)})
        secret = replace(
            secret.annotated({_ROTATION: spec.rotation}), replace_on=[f'metadata.annotations["{_ROTATION}"]']
        )
        return cls(secret, {"name": secret.name, "key": TOKEN_KEY}, spec.rotation)

    @property
    def secret_name(self) -> Text | None:
        return self.reference["name"] if self.reference else None

    def env(self) -> list[Manifest]:
        if self.reference is None:
            return env_list({"RAY_AUTH_MODE": "disabled"})
        # A container reads its Secret only at start, so a rotation must show in the template.
        rotation = {"RAYCOMPONENTS_TOKEN_ROTATION": self.rotation} if self.rotation else {}
        return [*env_list({"RAY_AUTH_MODE": "token", **rotation}), env_from_secret("RAY_AUTH_TOKEN", self.reference)]
