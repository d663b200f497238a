"""All printing, so that other people's text cannot act on the terminal."""

import json
from collections.abc import Sequence

import click

from ..agent.text import printable


def as_text(text: str) -> str:
    """Logs are full of colours and progress bars, which become plain lines. Other controls are spelled out."""
    plain = click.unstyle(text).replace("\r\n", "\n").replace("\r", "\n")
    return printable(plain).encode(errors="backslashreplace").decode()


def say(text: str = "", colour: str | None = None) -> None:
    click.echo(click.style(as_text(text), fg=colour) if colour else as_text(text))


def note(text: str) -> None:
    """For what is not the command's result."""
    click.echo(as_text(text), err=True)


def say_json(value: object, indent: int | None = 2) -> None:
    click.echo(json.dumps(value, indent=indent))


def columns(rows: Sequence[Sequence[object]]) -> list[str]:
    """One line for each row, never wrapped or cut, so that grep and awk work on it."""
    cells = [[" ".join(as_text(str(cell)).split()) or "-" for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
