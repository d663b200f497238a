"""The ports that Ray's nodes declare. Each has a name, the flag of `ray start` that moves it, and a default."""

from collections.abc import Iterator, Mapping

from ..agent.ray_settings import PROBE_PORT
from ..core.errors import Fault
from ..core.fields import port_number

DEFAULT_SERVE_PORT = 8000
_DEFAULT_AGENT_PORT = 52365
NODE_PORTS = {"metrics": ("metrics-export-port", 8080)}
HEAD_PORTS = {
    "gcs-server": ("port", 6379),
    "dashboard": ("dashboard-port", 8265),
    "client": ("ray-client-server-port", 10001),
}


def chosen_ports(table: Mapping[str, tuple[str, int]], params: Mapping[str, str]) -> dict[str, int]:
    """A value that is not a number is reported with the other flags."""
    return {
        name: int(params[flag]) if params.get(flag, "").isdecimal() else default
        for name, (flag, default) in table.items()
    }


def as_flags(table: Mapping[str, tuple[str, int]], ports: Mapping[str, int]) -> dict[str, int]:
    return {flag: ports[name] for name, (flag, _) in table.items()}


def control_ports(flags: Mapping[str, str]) -> set[int]:
    """Where Ray's own processes take orders. A node's agent, for one, runs any job that it is sent."""
    named = {int(value) for flag, value in flags.items() if flag.endswith("port") and flag != NODE_PORTS["metrics"][0]}
    return {_DEFAULT_AGENT_PORT, *named}


def port_faults(ports: Mapping[str, int]) -> Iterator[Fault]:
    holders = {PROBE_PORT: "probe"}
    for name, port in ports.items():
        try:
            port_number(port)
        except ValueError as error:
            yield Fault(("rayStartParams",), f"the {name} port {error}")
        if holders.setdefault(port, name) != name:
            yield Fault(("rayStartParams",), f"the {holders[port]} and {name} ports are both {port}; choose another")
