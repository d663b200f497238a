"""The `raycomponents` command: what Pulumi cannot do."""

from .commands import command


def main() -> None:
    command(prog_name="raycomponents")
