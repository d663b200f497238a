"""Turns KubeRay and MPIJob manifests into stack config."""

from .documents import Converted, convert

__all__ = ["Converted", "convert"]
