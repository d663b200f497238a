"""How a command ends when it cannot do its work."""

from collections.abc import Iterable

import click

from .terminal import as_text

UNHEALTHY = 3
# For `wait` and `exec`, whose other codes are the job's or the command's. Docker and `timeout` do the same.
OWN_FAILURE = 125
INTERRUPTED = 130
CLOSED_PIPE = 141


class Failure(click.ClickException):
    def format_message(self) -> str:
        return as_text(self.message)


def unknown(complaint: str, word: str, known: Iterable[str]) -> Failure:
    from ..core.errors import suggestion  # It loads Pulumi, which only a mistake should pay for.

    choices = list(known)
    return Failure(f"{complaint}; {suggestion(word, choices)}" if choices else complaint)
