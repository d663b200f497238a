"""`raycomponents validate` and `render`: the stack's program, run with no cluster and no Pulumi CLI."""

import os
from pathlib import Path
from typing import Any

from .. import testing
from ..agent.runtime import Json
from ..core.errors import ConfigError
from ..stack.program import from_config
from .errors import Failure
from .stack_file import MASK, StackFile, read_stack
from .terminal import note, say, say_json
from .yaml_output import as_yaml


def validate_stack(stack: str | None, cwd: Path, as_json: bool) -> int:
    try:
        file = read_stack(cwd, stack)
        result = _run(file)
    except (ConfigError, Failure) as error:
        if not as_json:
            raise Failure(str(error)) from None
        found = error.faults if isinstance(error, ConfigError) else []
        faults = [{"path": fault.path, "message": fault.message} for fault in found]
        say_json({"valid": False, "faults": faults or [{"path": [], "message": str(error)}], "warnings": []})
        return 1
    entries = sorted(f"{each.type.rpartition(':')[2]}/{each.name}" for each in result.resources if _is_entry(each))
    if as_json:
        say_json({"valid": True, "faults": [], "warnings": result.warnings, "entries": entries})
    else:
        _warn(result)
        say(f"The stack {file.stack} is valid: {', '.join(entries) or 'it holds no cluster, job or service'}.")
    return 0


def render_stack(stack: str | None, cwd: Path, as_json: bool) -> None:
    try:
        result = _run(read_stack(cwd, stack))
    except ConfigError as error:
        raise Failure(str(error)) from None
    _warn(result)
    objects = sorted(
        (_public(each.manifest) for each in result.objects()), key=lambda each: each["kind"] != "Namespace"
    )
    if as_json:
        say_json({"apiVersion": "v1", "kind": "List", "items": objects})
    elif objects:
        say(as_yaml(*objects))


def _run(file: StackFile) -> testing.Result:
    started_in = Path.cwd()
    os.chdir(file.folder)
    try:
        result = testing.run(
            from_config, file.config, secret_keys=file.secret_keys, project=file.project, stack=file.stack
        )
    finally:
        os.chdir(started_in)
    result.warnings[:0] = file.warnings
    return result


def _is_entry(resource: testing.Resource) -> bool:
    return resource.type.startswith("raycomponents:")


def _warn(result: testing.Result) -> None:
    for warning in result.warnings:
        note(f"Warning: {warning}")


def _public(manifest: Json) -> Json:
    """An owner's uid is known only once it exists, so owners are left out."""
    public: Json = _masked(manifest)
    public["metadata"].pop("ownerReferences", None)
    if public["kind"] == "Secret":
        keys = [*(public.pop("data", None) or {}), *(public.get("stringData") or {})]
        public["stringData"] = dict.fromkeys(keys, MASK)
    return {key: public[key] for key in ("apiVersion", "kind", "metadata")} | public


def _masked(value: Any, *, is_secret: bool = False) -> Any:
    if isinstance(value, testing.Secret):
        return _masked(value.value, is_secret=True)
    if isinstance(value, dict):
        return {key: _masked(item, is_secret=is_secret) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, is_secret=is_secret) for item in value]
    return MASK if is_secret else value
