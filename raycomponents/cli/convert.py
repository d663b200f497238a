"""`raycomponents convert`."""

from pathlib import Path
from typing import Any, BinaryIO

from .. import importers
from ..core.errors import ConfigError
from ..core.yaml_files import MAX_BYTES, parse_documents
from ..stack.config import PREFIX
from .errors import Failure
from .terminal import note, say, say_json
from .yaml_output import as_yaml

_KEEP_OTHERS = (
    "Add --others FILE to save them and list that file under `manifests`. "
    "Without them, `up` deletes any that it made from the original."
)


def convert_file(file: BinaryIO, others: Path | None, as_json: bool) -> None:
    name = getattr(file, "name", "<stdin>")
    try:
        converted = importers.convert(parse_documents(file.read(MAX_BYTES + 1)))
    except ConfigError as error:
        raise Failure("\n  ".join([f"{name} cannot be converted:", *map(str, error.faults)])) from None
    except ValueError as error:
        raise Failure(f"{name} {error}") from None
    config: dict[str, Any] = dict(converted.config)
    notes = list(map(str, converted.notes))
    if converted.others and others:
        _save(converted.others, others)
        config["manifests"] = [others.as_posix()]
    elif converted.others:
        notes.append(f"left out: {_named(converted.others)}. {_KEEP_OTHERS}")
    stack_file = {"config": {f"{PREFIX}{key}": value for key, value in config.items()}}
    if as_json:
        say_json({**stack_file, "others": converted.others, "notes": notes})
        return
    say(as_yaml(stack_file, compact=True))
    for each in notes:
        note(f"Note: {each}")


def _named(documents: list[Any]) -> str:
    return ", ".join(f"{each['kind']}/{each['metadata']['name']}" for each in documents)


def _save(documents: list[Any], path: Path) -> None:
    """Never over an existing file, which may well be the one being converted."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(f"{as_yaml(*documents)}\n")
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
