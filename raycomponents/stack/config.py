"""Reads the stack's config, and merges in the files that it includes, its presets and its manifests."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime import config as runtime_config
from pydantic.alias_generators import to_camel

from ..core.errors import ConfigError, Fault, KeyPath, gathering, suggestion
from ..core.merge import merge_maps
from ..core.yaml_files import read_documents
from .manifests import ManifestFile, from_file
from .spec import SECTIONS, StackSpec

PREFIX = "raycomponents:"
KEYS = [to_camel(name) for name in StackSpec.model_fields]

_TEXT_KEYS = ("namespace", "createNamespace", "podSecurity")
_ROLES = ("cluster", "head", "launcher", "worker", "helper")


class StackConfig:
    """`values` is the config with nothing left to include or extend. `faults` is what was wrong on the way."""

    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.warnings: list[Fault] = []
        self.manifests: list[ManifestFile] = []
        self._presets: dict[str, dict[str, Any]] = {}
        # Each piece that was merged: what to call it, where it went, and what it held. Later ones won.
        self._files: list[tuple[str, KeyPath, Any]] = []
        self._extended: list[tuple[str, KeyPath, Any]] = []
        own = dict(self._own_values())
        self._own_faults = list(self.faults)
        self.values: dict[str, Any] = {}
        for name, tree in (*self._included(own.get("include", [])), ("", own)):
            self._files.append((name, (), tree))
            self.values = merge_maps(self.values, tree)
        self._extend_all()
        self._add_manifests()
        self.values = _sorted(self.values)

    def with_origin(self, fault: Fault) -> Fault:
        """Says which file or preset a faulty value came from, if not from the stack itself."""
        if fault in self._own_faults:
            return fault
        if file := self._manifest_holding(fault.path[:2]):
            return from_file(fault, file)
        origins = []
        path: KeyPath | None = fault.path
        while path and (piece := self._piece_holding(path)):
            name, place, _ = piece
            origins.append(name if place == () else f"preset {name}")
            path = ("presets", name, *path[len(place) :]) if place else None
        known = ", in ".join(filter(None, origins))
        return Fault(fault.path, f"{fault.message} (from {known})") if known else fault

    def _manifest_holding(self, entry: KeyPath) -> str | None:
        return next((file.name for file in self.manifests if entry in file.entries), None)

    def _piece_holding(self, path: KeyPath) -> tuple[str, KeyPath, Any] | None:
        for name, place, tree in reversed([*self._extended, *self._files]):
            if path[: len(place)] == place and _holds(tree, path[len(place) :]):
                return name, place, tree
        return None

    def _own_values(self) -> Iterator[tuple[str, Any]]:
        config = pulumi.Config(PREFIX.rstrip(":"))
        for key in _keys_in_use():
            if key not in KEYS:
                self._unknown_key(key)
            elif key != "secrets" and pulumi.runtime.is_config_secret(PREFIX + key):
                remedy = "Put the value under `secrets`, and refer to it with {configSecret: name}"
                self.faults.append(Fault((key,), f"holds a secret, which would lose its mark here. {remedy}"))
            # An empty value is the default in Pulumi.yaml, which must not hide an included one.
            elif key != "secrets" and (text := config.get(key)):
                with gathering(self.faults, key):
                    if value := text if key in _TEXT_KEYS else _structured(text):
                        yield key, value

    def _unknown_key(self, key: str) -> None:
        """A key that is nothing like ours may be for the user's own program."""
        hint = suggestion(key, KEYS)
        if hint.startswith("did you mean"):
            self.faults.append(Fault((key,), f"unknown key; {hint}"))
        else:
            self.warnings.append(Fault((key,), f"is not a key that raycomponents reads; {hint}"))

    def _included(self, paths: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        for index, path in enumerate(paths if isinstance(paths, list) else []):
            try:
                if not (documents := read_documents(Path(str(path)))):  # It would delete all that it held.
                    raise ValueError("is empty; fill it, or take it off the list")
                for document in documents:
                    yield str(path), _sorted(_included_values(document))
            except ValueError as error:
                self.faults.append(Fault(("include", index), f"{path} {error}"))

    def _add_manifests(self) -> None:
        names = self.values.get("manifests")
        for index, name in enumerate(names if isinstance(names, list) else []):
            if names and name in names[:index]:
                self.faults.append(Fault(("manifests", index), f"{name} is listed twice; remove one"))
            elif isinstance(name, str | int):  # Anything else is reported with the stack's other keys.
                with gathering(self.faults):
                    self._add_manifest(ManifestFile.read(str(name), index))

    def _add_manifest(self, file: ManifestFile) -> None:
        for (section, name), entry in file.entries.items():
            entries = self.values.get(section) or {}
            if isinstance(entries, Mapping) and name in entries:
                first = self._manifest_holding((section, name)) or "the stack's config"
                twice = f"{section}.{name} is in both {file.name} and {first}; rename or remove one"
                self.faults.append(Fault((), twice))
            elif isinstance(entries, Mapping):
                self.values[section] = {**entries, name: entry}
        self.manifests.append(file)
        self.warnings += [from_file(note, file.name) for note in file.converted.notes]

    def _extend_all(self) -> None:
        if isinstance(self.values.get("helper"), Mapping):
            with gathering(self.faults):
                self.values["helper"] = self._extend(self.values["helper"], ("helper",), ())
        for section in SECTIONS:
            if isinstance(self.values.get(section), Mapping):
                entries, self.values[section] = self.values[section], {}
                for name, entry in entries.items():
                    with gathering(self.faults):
                        self.values[section][str(name)] = self._extend(entry, (section, str(name)), ())

    def _extend(self, piece: Any, place: KeyPath, chain: tuple[str, ...]) -> Any:
        if not isinstance(piece, Mapping):
            return piece
        wanted = piece.get("extends") or []
        base: dict[str, Any] = {}
        for name in map(str, wanted if isinstance(wanted, list) else [wanted]):
            base = merge_maps(base, self._preset(name, place, chain))
        own = {key: value for key, value in piece.items() if key != "extends"}
        own |= {role: self._extend(own[role], (*place, role), chain) for role in _ROLES if role in own}
        if isinstance(groups := own.get("workerGroups"), Mapping):
            own["workerGroups"] = {
                name: self._extend(group, (*place, "workerGroups", name), chain) for name, group in groups.items()
            }
        return merge_maps(base, own)

    def _preset(self, name: str, place: KeyPath, chain: tuple[str, ...]) -> dict[str, Any]:
        presets = self.values["presets"] if isinstance(self.values.get("presets"), Mapping) else {}
        if name in chain:
            raise ConfigError.at("presets", name, message=f"extends itself, by way of {', '.join(chain)}")
        if len(chain) > 16:
            raise ConfigError.at("presets", chain[0], message="extends presets more than 16 deep")
        if not isinstance(presets.get(name), Mapping):
            raise ConfigError.at(*place, "extends", message=f"there is no preset {name}; {suggestion(name, presets)}")
        if name not in self._presets:
            self._presets[name] = self._extend(presets[name], ("presets", name), (*chain, name))
        self._extended.append((name, place, self._presets[name]))
        return self._presets[name]


def _keys_in_use() -> list[str]:
    everything = {**runtime_config.get_config_env(), **runtime_config.CONFIG.get()}
    return list(dict.fromkeys([*KEYS, *(key.removeprefix(PREFIX) for key in everything if key.startswith(PREFIX))]))


def _structured(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise ValueError("must be a mapping or a list, not text; with `pulumi config set`, add --path") from None


def _included_values(document: Any) -> dict[str, Any]:
    """Takes the keys bare, with their prefix, or under `config:` as in a stack's file."""
    if isinstance(document, Mapping) and "config" in document:
        document = document["config"] or {}
    if not isinstance(document, Mapping):
        raise ValueError("must hold a mapping, with keys such as rayClusters")
    values = {str(key).removeprefix(PREFIX): value for key, value in document.items()}
    if own_only := values.keys() & {"include", "secrets"}:
        raise ValueError(f"holds {min(own_only)}, which only the stack's own config may; move it there")
    if unknown := values.keys() - set(KEYS):
        raise ValueError(f"holds the unknown key {min(unknown)}; {suggestion(min(unknown), KEYS)}")
    return values


def _sorted(tree: Any) -> Any:
    """As Pulumi hands over the stack's own values, so that moving one to or from a file reorders no flags."""
    if isinstance(tree, Mapping):
        return {str(key): _sorted(tree[key]) for key in sorted(tree, key=str)}
    return [_sorted(item) for item in tree] if isinstance(tree, list) else tree


def _holds(tree: Any, path: KeyPath) -> bool:
    for key in path:
        if not isinstance(tree, Mapping):
            return True  # A list or a value comes from one place, whole.
        if key not in tree:
            return False
        tree = tree[key]
    return True
