"""Packs a local folder into an archive that is the same, byte for byte, on every run and machine."""

import hashlib
import io
import os
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import PlainValidator

from .fields import text

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# A Secret holds 1 MiB. The rest is left for the settings that travel with the archive.
MAX_ARCHIVE_BYTES = 1_000_000
MAX_UNPACKED_BYTES = 100_000_000
MAX_FILES = 10_000

_IGNORE_FILES = (".gitignore", ".rayignore")
_NEVER_SHIPPED = (".git", "__pycache__", ".venv", "Pulumi.*.yaml")
# Refused, not left out: that would change the digest of a deployed job, and run it again unasked.
_PULUMIS_OWN = ("Pulumi.*.yml", "Pulumi.*.json", ".pulumi")
_ALTERNATIVES = "List files in .gitignore or .rayignore, build them into the image, or mount them with `volumes`"

_Rules = list[tuple[Path, "GitIgnoreSpec"]]


@dataclass(frozen=True)
class Archive:
    data: bytes
    digest: str
    """Of the files, not of `data`: another zlib may compress differently, and that must not run a job again."""

    def chosen(self) -> str:
        return self.digest

    @property
    def package(self) -> str:
        """Its name in Ray's package store."""
        return f"_ray_pkg_{self.digest[:32]}.zip"


def pack(folder: Path) -> Archive:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder; the path is relative to the folder with Pulumi.yaml")
    folder = folder.resolve()
    files = _within_limits(folder)
    buffer, digest = io.BytesIO(), hashlib.sha256()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in files.items():
            content, mode = path.read_bytes(), 0o100755 if path.stat().st_mode & 0o100 else 0o100644
            member = zipfile.ZipInfo(name)  # Dated 1980, whatever the file's own time.
            member.create_system, member.external_attr = 3, mode << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
            digest.update(f"{name}\0{mode}\0{len(content)}\0".encode() + content)
            if buffer.tell() > MAX_ARCHIVE_BYTES:
                break
    if buffer.tell() > MAX_ARCHIVE_BYTES:
        raise _too_large(f"packs to more than {MAX_ARCHIVE_BYTES // 10**6} MB", files)
    return Archive(buffer.getvalue(), digest.hexdigest())


def _within_limits(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in _walk(folder, folder, _rules_above(folder)):
        files[path.relative_to(folder).as_posix()] = path
        if len(files) > MAX_FILES:
            raise _too_large(f"has more than {MAX_FILES:,} files", files)
    if sum(path.stat().st_size for path in files.values()) > MAX_UNPACKED_BYTES:
        raise _too_large(f"holds more than {MAX_UNPACKED_BYTES // 10**6} MB", files)
    if not files:
        raise ValueError("has no files, or .gitignore lists them all")
    return files


def _too_large(problem: str, files: dict[str, Path]) -> ValueError:
    sizes = sorted(((path.stat().st_size, name) for name, path in files.items()), reverse=True)
    largest = ", ".join(f"{name} ({size / 10**6:.1f} MB)" for size, name in sizes[:5])
    return ValueError(f"{problem}, which is the limit. The largest files: {largest}. {_ALTERNATIVES}")


def _rules_above(folder: Path) -> _Rules:
    """A secret that the repository's top .gitignore lists must not ship from a subfolder either."""
    top = next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), Path.cwd())
    above = [parent for parent in reversed(folder.parents) if parent.is_relative_to(top)]
    return [rules for parent in above for rules in _rules_in(parent)]


def _rules_in(folder: Path) -> _Rules:
    from pathspec import GitIgnoreSpec  # Here, since most programs ship no folder and it is slow to import.

    return [
        (folder, GitIgnoreSpec.from_lines((folder / name).read_text("utf-8-sig", errors="replace").splitlines()))
        for name in _IGNORE_FILES
        if (folder / name).is_file()
    ]


def _ignored(path: Path, rules: _Rules) -> bool:
    slash = "/" if path.is_dir() else ""
    if any(map(path.match, _NEVER_SHIPPED)):
        return True
    verdicts = (spec.check_file(path.relative_to(base).as_posix() + slash).include for base, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _walk(folder: Path, root: Path, rules: _Rules) -> Iterator[Path]:
    rules = [*rules, *_rules_in(folder)]
    for path in sorted(folder.iterdir(), key=lambda each: each.name):
        if _ignored(path, rules):
            continue
        if any(map(path.match, _PULUMIS_OWN)):
            problem = f"{path.relative_to(root)} holds a stack's config or state, which must not reach the pods"
            raise ValueError(f"{problem}; list it in .rayignore, or move the code to a folder of its own")
        if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(root)):
            problem = f"{path.relative_to(root)} links to a folder, or to something outside workingDir"
            raise ValueError(f"{problem}; copy what it points to, or list it in .gitignore")
        if path.is_dir():
            yield from _walk(path, root, rules)
        elif path.is_file():
            yield path


def _packed(value: object) -> Archive:
    path = str(value) if isinstance(value, Path) else text(value)
    if not path or "://" in path:
        raise ValueError("must be a local folder; for Ray, a URL goes in the runtime environment's working_dir")
    try:
        return pack(Path(os.path.expanduser(path)))  # noqa: PTH111 (Path's own raises for an unknown user)
    except OSError as error:
        raise ValueError(f"cannot read {error.filename}: {error.strerror}") from None


WorkingDir = Annotated[str | Path | Archive, PlainValidator(_packed, json_schema_input_type=str)]
