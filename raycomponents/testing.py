"""Runs a Pulumi program under mocks, with no cluster and no Pulumi CLI, and returns what it would create.

result = run(my_program, config={"namespace": "ml"})
assert result.find("StatefulSet", "train-cpu").manifest["spec"]["replicas"] == 2
"""

import asyncio
import json
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import pulumi
from pulumi.runtime import mocks, rpc
from pulumi.runtime.stack import wait_for_rpcs

UNKNOWN = "<unknown>"


@dataclass(frozen=True)
class Secret:
    """A value that Pulumi would keep secret."""

    value: Any = field(repr=False)


@dataclass(frozen=True)
class Resource:
    type: str
    name: str
    urn: str
    manifest: dict[str, Any]
    """Its inputs. A secret part is wrapped in `Secret`, and an unknown one is `UNKNOWN`."""
    request: Any = field(repr=False)
    """All that the engine would get: `parent`, `dependencies`, `provider`, `protect`, `ignoreChanges` and so on."""


@dataclass
class Result:
    resources: list[Resource] = field(default_factory=list)
    outputs: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def objects(self, kind: str | None = None) -> list[Resource]:
        """The Kubernetes objects, in a fixed order. A service's patch of its own Service is not one."""
        found = [each for each in self.resources if each.manifest.get("kind") and kind in (None, each.manifest["kind"])]
        found = [each for each in found if not each.type.endswith(":ServicePatch")]
        return sorted(found, key=lambda each: each.urn)

    def find(self, kind: str, name: str) -> Resource:
        named = {each.manifest["metadata"].get("name"): each for each in self.objects(kind)}
        if name not in named:
            raise LookupError(f"there is no {kind} {name}, only {sorted(map(str, named))}")
        return named[name]


def run(
    program: Callable[[], object],
    config: Mapping[str, Any] | None = None,
    *,
    secret_keys: tuple[str, ...] = ("secrets",),
    preview: bool = False,
    project: str = "raycomponents",
    stack: str = "test",
) -> Result:
    """`config` is as in a stack's file. A key with no prefix gets `raycomponents:`."""
    result = Result()
    # The mocks would otherwise open an event loop in each thread that they run in, and close none.
    spare = asyncio.new_event_loop()

    def qualified(key: str) -> str:
        return key if ":" in key else f"raycomponents:{key}"

    async def main() -> None:
        asyncio.get_running_loop().set_default_executor(
            ThreadPoolExecutor(1, initializer=asyncio.set_event_loop, initargs=(spare,))
        )
        pulumi.runtime.reset_options(project, stack)
        monitor = _Recorder(result)
        pulumi.runtime.set_mocks(monitor.mocks, project, stack, preview, _logger_into(result.warnings), monitor)
        values = {
            qualified(key): value if isinstance(value, str) else json.dumps(value)
            for key, value in (config or {}).items()
        }
        pulumi.runtime.set_all_config(values, [qualified(key) for key in secret_keys])
        try:
            program()
            root: Any = pulumi.runtime.get_root_resource()
            root.register_outputs(root.outputs)
        finally:
            await wait_for_rpcs()

    # A thread of its own keeps Pulumi's settings and event loop apart from the caller's.
    with closing(spare), ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: asyncio.run(main())).result()
    return result


class _Echo(mocks.Mocks):
    def new_resource(self, args: mocks.MockResourceArgs) -> tuple[str, dict[Any, Any]]:
        if "kind" in args.inputs and isinstance(metadata := args.inputs.get("metadata", {}), dict):
            return args.name, {**args.inputs, "metadata": {"name": args.name, **metadata, "uid": f"uid-of-{args.name}"}}
        return args.name, args.inputs

    def call(self, args: mocks.MockCallArgs) -> tuple[dict[Any, Any], None]:
        return {}, None


class _Recorder(mocks.MockMonitor):
    def __init__(self, result: Result) -> None:
        super().__init__(_Echo())
        self._result = result

    def RegisterResource(self, request: Any) -> Any:
        response = super().RegisterResource(request)  # type: ignore[no-untyped-call]
        if request.type != "pulumi:pulumi:Stack":
            resource = Resource(request.type, request.name, response.urn, _plain(request.object), request)
            self._result.resources.append(resource)
        return response

    def RegisterResourceOutputs(self, request: Any) -> Any:
        if "::pulumi:pulumi:Stack::" in request.urn:
            self._result.outputs.update(_plain(request.outputs))
        return super().RegisterResourceOutputs(request)  # type: ignore[no-untyped-call]


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, str | bool | None):
        return UNKNOWN if value == rpc.UNKNOWN else value
    if not hasattr(value, "keys"):
        return [_plain(item) for item in value]
    plain = {key: _plain(value[key]) for key in sorted(value.keys())}
    return Secret(plain["value"]) if rpc.is_rpc_secret(plain) else plain


def _logger_into(warnings: list[str]) -> logging.Logger:
    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            warnings.append(record.getMessage())

    logger = logging.Logger("pulumi", logging.WARNING)
    logger.addHandler(Collector())
    return logger
