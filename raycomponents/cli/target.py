"""Which cluster and namespace a command is about."""

from dataclasses import dataclass


@dataclass
class Target:
    """What is left out comes from the kubeconfig."""

    namespace: str | None = None
    context: str | None = None
    kubeconfig: str | None = None
