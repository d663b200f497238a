"""The commands and their options. Each imports its work only when it runs, to keep the start quick."""

import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import click

from ..core import names
from .errors import CLOSED_PIPE, INTERRUPTED, OWN_FAILURE, Failure
from .target import Target
from .terminal import say_json

if TYPE_CHECKING:
    from .kube import Kube

F = TypeVar("F", bound=Callable[..., Any])


class QuietGroup(click.Group):
    """Ends as a shell expects after Ctrl-C or a closed pipe."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            # Python flushes stdout once more on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(CLOSED_PIPE)


def target_options(function: F) -> F:
    """Taken before and after the subcommand, as by kubectl. The later one wins."""

    def remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
        if value:
            if option.name == "namespace":
                _check_namespace(value)
            setattr(context.ensure_object(Target), str(option.name), value)

    for flags, metavar, text in (
        (["--kubeconfig"], "FILE", "Defaults to $KUBECONFIG, else ~/.kube/config."),
        (["--context"], "NAME", "A context of the kubeconfig, other than its current one."),
        (["-n", "--namespace"], "NAME", "Defaults to the context's namespace."),
    ):
        function = click.option(*flags, metavar=metavar, help=text, expose_value=False, callback=remember)(function)
    return function


def _check_namespace(name: str) -> None:
    """It becomes part of a URL, where `..` would stand for every namespace."""
    try:
        names.dns_label(name)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def stack_options(function: F) -> F:
    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    function = click.option("-C", "--cwd", type=folder, default=".", help="The Pulumi project's folder.")(function)
    return click.option("-s", "--stack", metavar="NAME", help="Needed if the project has several stacks.")(function)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
node_option = click.option("--node", metavar="POD", help="A pod that `nodes` lists, or a helper's role.")
container_option = click.option("-c", "--container", metavar="NAME", help="Defaults to the main container.")


def on_cluster(work: "Callable[[Kube], Awaitable[int | None]]", failure_code: int = 1) -> None:
    """Exits with the code that `work` returns."""
    from .kube import run_connected

    try:
        sys.exit(run_connected(click.get_current_context().ensure_object(Target), work) or 0)
    except Failure as failure:
        failure.show()
        sys.exit(failure_code)


@click.group(cls=QuietGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="raycomponents")
@target_options
def command() -> None:
    """Look after the Ray clusters, services and jobs, and the MPI jobs, that Pulumi has deployed.

    It finds them by their labels, so it works while `pulumi up` is still waiting. Where two share a NAME, write
    KIND/NAME, as in raycluster/train or rayjob/train.

    \b
    Exit codes:
      0  done
      1  the command failed (125 for wait and exec, which pass on another's code)
      2  wrong usage
      3  status found something in Error or Failed
    """


@command.command()
@click.argument("name", required=False)
@click.option("-w", "--watch", is_flag=True, help="Print again on every change. With --json, one line for each.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
@json_option
@target_options
def status(**options: Any) -> None:
    """Show what runs, and why the rest does not.

    Exits with 3 if anything shown is in Error or Failed.
    """
    from .status import show_status

    on_cluster(lambda kube: show_status(kube, **options))


def _pairs(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    if any("=" not in value for value in values):
        raise click.BadParameter("write it as KEY=VALUE, as in ray-node-type=worker")
    return [(key, value) for key, _, value in (each.partition("=") for each in values)]


@command.command()
@click.argument("name")
@click.option("--tag", "tags", metavar="KEY=VALUE", multiple=True, callback=_pairs, help="Only nodes with this tag.")
@json_option
@target_options
def nodes(**options: Any) -> None:
    """List nodes with group, pool, state, IP and tags."""
    from .nodes import show_nodes

    on_cluster(lambda kube: show_nodes(kube, **options))


@command.command()
@click.argument("name")
@click.option("-f", "--follow", is_flag=True, help="Keep printing. For a job: through its retries, to its end.")
@click.option("--tail", type=click.IntRange(min=0), metavar="N", help="Only the last N lines of each pod.")
@click.option("-p", "--previous", is_flag=True, help="A node's log from before its last restart.")
@node_option
@container_option
@target_options
def logs(**options: Any) -> None:
    """Print a job's log, or a node's.

    A job's is its driver's or launcher's, and outlives its workers. For a cluster or service the default is the head.
    """
    from .logs import show_logs

    on_cluster(lambda kube: show_logs(kube, **options))


def _in_utf8(context: click.Context, option: click.Parameter, words: tuple[str, ...]) -> tuple[str, ...]:
    try:
        "".join(words).encode()
    except UnicodeEncodeError:
        raise click.BadParameter("must be UTF-8; pass other bytes through standard input, with -i") from None
    return words


@command.command("exec")
@click.argument("name")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, callback=_in_utf8)
@click.option("-i", "--stdin", is_flag=True, help="Pass standard input on.")
@click.option("-t", "--tty", is_flag=True, help="Give the command a terminal.")
@node_option
@container_option
@target_options
def execute(**options: Any) -> None:
    """Run a command on the head, the launcher or a node.

    Exits with the command's code.

    \b
      raycomponents exec train -- ray status
      raycomponents exec train --node train-gpu-0 -it -- bash
    """
    from .execute import run_on_node

    on_cluster(lambda kube: run_on_node(kube, **options), OWN_FAILURE)


@command.command()
@click.argument("name")
@click.option("--port", type=click.IntRange(0, 65535), default=8265, show_default=True, help="0 picks a free one.")
@click.option("--client-port", type=click.IntRange(0, 65535), help="For ray://. Defaults to 10001, if that is free.")
@json_option
@target_options
def dashboard(**options: Any) -> None:
    """Bring Ray's dashboard to this machine, until Ctrl-C.

    Listens on 127.0.0.1. Prints a link that signs a browser in, and the variables for `ray job submit`.
    """
    from .dashboard import serve_dashboard

    on_cluster(lambda kube: serve_dashboard(kube, **options))


@command.command()
@click.argument("name")
@click.option("--logs", "with_logs", is_flag=True, help="Print the job's log meanwhile.")
@click.option("--timeout", type=click.FloatRange(min=0, min_open=True), metavar="SECONDS", help="Then exit with 125.")
@json_option
@target_options
def wait(**options: Any) -> None:
    """Wait for a job to end, and exit with its code.

    That is 124 if it passed its deadline, and 130 if it was stopped. Ctrl-C leaves the job running.
    """
    from .wait import wait_for_job

    on_cluster(lambda kube: wait_for_job(kube, **options), OWN_FAILURE)


@command.command()
@click.argument("name")
@json_option
@target_options
def stop(**options: Any) -> None:
    """Stop a job and free its workers.

    Its log stays. A schedule's later runs still start.
    """
    from .stop import stop_job

    on_cluster(lambda kube: stop_job(kube, **options))


@command.command()
@stack_options
@json_option
def validate(**options: Any) -> None:
    """Check a stack's config, with no cluster."""
    from .offline import validate_stack

    sys.exit(validate_stack(**options))


@command.command()
@stack_options
@json_option
def render(**options: Any) -> None:
    """Print a stack's Kubernetes objects, secrets masked."""
    from .offline import render_stack

    render_stack(**options)


@command.command()
@click.option("--markdown", is_flag=True, help="Print the config reference instead.")
def schema(markdown: bool) -> None:
    """Print a JSON Schema of a stack's file, for editors."""
    from .reference import reference
    from .schema import stack_file_schema

    if markdown:
        click.echo(reference(), nl=False)
    else:
        say_json(stack_file_schema())


@command.command()
@click.argument("file", type=click.File("rb"))
@click.option("--others", type=click.Path(dir_okay=False, path_type=Path), help="Save the file's other documents here.")
@json_option
def convert(file: BinaryIO, others: Path | None, as_json: bool) -> None:
    """Turn KubeRay or MPIJob manifests into stack config.

    FILE may be - for standard input. Notes on what differs go to standard error.
    """
    from .convert import convert_file

    convert_file(file, others, as_json)
