"""Reads a stack's config from its file, as the Pulumi CLI would hand it to the program."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import Fault, KeyPath, refuse
from ..core.merge import merge_maps
from ..core.secrets import RETYPE_SECURE, is_mistyped_secure
from ..core.yaml_files import read_documents
from .errors import Failure, unknown

MASK = "masked"


@dataclass(frozen=True)
class StackFile:
    folder: Path
    """The project's, from which the config's paths start."""
    project: str
    stack: str
    config: dict[str, Any]
    """By full key. A `secure:` value cannot be decrypted here, so a stand-in takes its place."""
    secret_keys: tuple[str, ...]
    warnings: list[str]


def read_stack(start: Path, stack: str | None) -> StackFile:
    folder, project = _project_around(start.resolve())
    name = str(project.get("name", "raycomponents"))
    stack, path = _choose(folder / str(project.get("stackConfigDir", "")), stack)
    document = _mapping_in(path)
    defaults = {key: _default_in(declared) for key, declared in _config_in(project, "Pulumi.yaml", name).items()}
    given = _config_in(document, path.name, name)
    refuse(Fault(place, RETYPE_SECURE) for place in _mistyped_secrets(given, ()))
    config = {key: value for key, value in defaults.items() if value is not None}
    config |= {key: _over(config.get(key), value) for key, value in given.items() if value is not None}
    masked = {key: _masked(value) for key, value in config.items()}
    secret_keys = tuple(key for key in config if masked[key] != config[key])
    return StackFile(folder, name, stack, masked, secret_keys, _warnings(document, path.name))


def _project_around(start: Path) -> tuple[Path, dict[str, Any]]:
    for folder in (start, *start.parents):
        for file in (folder / "Pulumi.yaml", folder / "Pulumi.yml"):
            if file.is_file():
                return folder, _mapping_in(file)
    return start, {}


def _choose(folder: Path, stack: str | None) -> tuple[str, Path]:
    files = {
        path.stem.removeprefix("Pulumi."): path for end in ("yml", "yaml") for path in folder.glob(f"Pulumi.*.{end}")
    }
    if not files:
        raise Failure(f"there is no Pulumi.<stack>.yaml in {folder}; name the project's folder with -C")
    if stack is None and len(files) > 1:
        raise Failure(f"there are several stacks: {', '.join(sorted(files))}. Choose one with --stack.")
    name = next(iter(files)) if stack is None else stack.rpartition("/")[2]  # As in organization/project/stack.
    if name not in files:
        raise unknown(f"there is no Pulumi.{name}.yaml in {folder}", name, files)
    return name, files[name]


def _mapping_in(path: Path) -> dict[str, Any]:
    try:
        documents = read_documents(path) or [{}]
    except ValueError as error:
        raise Failure(f"{path.name} {error}") from None
    if len(documents) > 1:
        raise Failure(f"{path.name} holds {len(documents)} documents, and Pulumi reads only the first; merge them")
    if not isinstance(documents[0], dict):
        raise Failure(f"{path.name} must hold a mapping")
    return documents[0]


def _config_in(document: dict[str, Any], file: str, project: str) -> dict[str, Any]:
    config = document.get("config") or {}
    if not isinstance(config, dict):
        raise Failure(f"{file}: config must be a mapping")
    return {key if ":" in str(key) else f"{project}:{key}": value for key, value in config.items()}


def _default_in(declared: Any) -> Any:
    return declared.get("value", declared.get("default")) if isinstance(declared, dict) else declared


def _over(default: Any, value: Any) -> Any:
    """With no default to merge over, a null must stay, since it deletes from an included file."""
    return merge_maps(default, value) if default and isinstance(default, dict) and isinstance(value, dict) else value


def _mistyped_secrets(tree: Any, place: KeyPath) -> Iterator[KeyPath]:
    """A place never ends in the mistyped key, which may hold the ciphertext."""
    if isinstance(tree, list):
        for index, item in enumerate(tree):
            yield from _mistyped_secrets(item, (*place, index))
    elif is_mistyped_secure(tree):
        yield place
    elif isinstance(tree, dict):
        for key, item in tree.items():
            yield from _mistyped_secrets(item, (*place, str(key) if place else str(key).rpartition(":")[2]))


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return MASK if set(value) == {"secure"} else {key: _masked(item) for key, item in value.items()}
    return [_masked(item) for item in value] if isinstance(value, list) else value


def _warnings(document: dict[str, Any], file: str) -> list[str]:
    warnings = [f"{file}: {key} is outside config:, where Pulumi ignores it" for key in document if ":" in str(key)]
    if "environment" in document:
        warnings.append(f"{file}: values from its `environment` are not read here")
    return warnings
