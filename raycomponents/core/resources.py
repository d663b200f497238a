"""A container's requests and limits."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from .errors import Fault
from .merge import Manifest, present
from .pod_options import PodOptions
from .quantities import MEBIBYTE, amount

NVIDIA_GPU = "nvidia.com/gpu"


def resources_from(layers: Sequence[PodOptions]) -> Manifest:
    """`cpu`, `memory` and `gpu`, with `resources` over them. A later layer wins over an earlier one."""
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}
    stated_requests: dict[str, str] = {}
    for layer in layers:
        for name, size in present(cpu=layer.cpu, memory=layer.memory, **{NVIDIA_GPU: layer.gpu}).items():
            limits[name] = str(size)
            # A smaller request that was stated for all roles still holds.
            inherited = [stated_requests[name]] if name in stated_requests else []
            requests[name] = min([*inherited, str(size)], key=amount)
        stated = {name: str(size) for name, size in layer.resources.requests.items()}
        limits |= {name: str(size) for name, size in layer.resources.limits.items()}
        requests |= stated
        stated_requests |= stated
    # Devices cannot be overcommitted: Kubernetes wants a limit, and any request equal to it.
    devices = {name: size for name, size in {**requests, **limits}.items() if "/" in name}
    limits |= devices
    requests |= {name: size for name, size in devices.items() if name in requests}
    for sizes in (requests, limits):
        if sizes.get(NVIDIA_GPU) == "0":
            del sizes[NVIDIA_GPU]
    return present(requests=requests, limits=limits)


def size_of(container: Manifest, name: str) -> Decimal | None:
    """The limit, else the request."""
    resources = container.get("resources", {})
    size = resources.get("limits", {}).get(name, resources.get("requests", {}).get(name))
    return None if size is None else amount(size)


def gpu_count(container: Manifest) -> int:
    """GPUs of any vendor, whole, shared or sliced."""
    resources = container.get("resources", {})
    sizes = {**resources.get("requests", {}), **resources.get("limits", {})}
    return int(sum(amount(size) for name, size in sizes.items() if is_gpu(name)))


def is_gpu(name: str) -> bool:
    device = name.rpartition("/")[2]
    return device in ("gpu", "gpu.shared", "i915", "xe") or device.startswith("mig-")


def resource_faults(container: Manifest) -> Iterator[Fault]:
    resources = container.get("resources", {})
    requests, limits = resources.get("requests", {}), resources.get("limits", {})
    for name in {**requests, **limits}:
        if "/" not in name and name not in ("cpu", "memory", "ephemeral-storage") and "hugepages-" not in name:
            remedy = "use cpu, memory, ephemeral-storage, or a device such as nvidia.com/gpu"
            yield Fault(("resources",), f"Kubernetes has no resource {name}; {remedy}")
        elif name == "memory" and amount(limits.get(name, "1Gi")) < MEBIBYTE:
            yield Fault(("resources",), "the memory limit is less than a megabyte; give the unit, as in 512Mi")
        elif name in requests and name in limits and amount(requests[name]) > amount(limits[name]):
            sizes = f"the {name} request ({requests[name]}) is above its limit ({limits[name]})"
            yield Fault(("resources",), f"{sizes}; lower the request or raise the limit")
