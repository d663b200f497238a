"""While `up` waits for a component, says why.

The provider keeps quiet about the commonest causes: a pod that no node can take, a full quota, a queue.
`raycomponents status` knows them, and runs in a process of its own so that no program has to import it.
"""

import asyncio
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import pulumi
from pulumi import Output

from .parts import Entry

_LOOK_EVERY_SECONDS = 10


@dataclass(frozen=True)
class _Place:
    namespace: str
    context: str | None
    kubeconfig: str | None


# One look serves all the components that wait in a namespace.
_looks: dict[_Place, asyncio.Task[list[Any]]] = {}


def explain_waits(component: pulumi.Resource, entry: Entry, namespace: Output[str], children: list[Any]) -> None:
    if pulumi.runtime.is_dry_run():
        return
    provider, config = component.get_provider("kubernetes:core/v1:Service"), pulumi.Config("kubernetes")
    access = [vars(provider).get(key) if provider else config.get(key) for key in ("context", "kubeconfig")]

    async def watch(known: list[Any]) -> None:
        place = _Place(*known)
        done = asyncio.ensure_future(Output.all(*(child.urn for child in children)).future())
        said: set[str] = set()
        while not (await asyncio.wait([done], timeout=_LOOK_EVERY_SECONDS))[0]:
            for reason, problem in (await _problems(place, entry)).items():
                if reason not in said:
                    said.add(reason)
                    pulumi.log.warn(f"{problem['detail'].rstrip('.')}. {problem['remedy']}", component)

    Output.all(namespace, *access).apply(cast(Callable[[list[Any]], None], watch))


async def _problems(place: _Place, entry: Entry) -> dict[str, Any]:
    if place not in _looks or _looks[place].done():
        _looks[place] = asyncio.ensure_future(_status(place))
    reports = (each for each in await _looks[place] if (each["kind"], each["name"]) == (entry.kind, entry.name))
    return {problem["reason"]: problem for report in reports for problem in report["problems"]}


async def _status(place: _Place) -> list[Any]:
    """Empty if the command cannot tell, which takes nothing from `up`."""
    flags = [f"--namespace={place.namespace}", *([f"--context={place.context}"] if place.context else [])]
    with tempfile.NamedTemporaryFile("w") as file:
        if place.kubeconfig:  # The provider takes a path, or the contents.
            file.write(place.kubeconfig)
            file.flush()
            is_contents = "\n" in place.kubeconfig or "{" in place.kubeconfig
            flags.append(f"--kubeconfig={file.name if is_contents else Path(place.kubeconfig).expanduser()}")
        command = [sys.executable, "-m", "raycomponents", *flags, "status", "--json"]
        quiet = asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            *command, stdin=quiet, stdout=asyncio.subprocess.PIPE, stderr=quiet
        )
        try:
            return list(json.loads((await asyncio.wait_for(process.communicate(), _LOOK_EVERY_SECONDS))[0] or "[]"))
        except asyncio.TimeoutError:
            process.kill()
            return []
