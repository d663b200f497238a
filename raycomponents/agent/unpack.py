"""Unpacks workingDir for a container whose image may have no tool for that, and that may run as any user."""

import zipfile
from pathlib import Path

from .runtime import settings


def unpack(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as files:
        for member in files.infolist():
            Path(files.extract(member, folder)).chmod(member.external_attr >> 16 & 0o111 | 0o666)
    for path in folder.rglob("*"):
        if path.is_dir():
            path.chmod(0o777)


def main() -> None:
    options = settings()
    unpack(Path(options["archive"]), Path(options["folder"]))
