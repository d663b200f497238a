"""`raycomponents:manifests`: KubeRay and MPIJob files, run as they are."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError, Fault
from ..core.yaml_files import read_documents

if TYPE_CHECKING:
    from ..importers import Converted


@dataclass(frozen=True)
class ManifestFile:
    name: str
    converted: "Converted"

    @classmethod
    def read(cls, name: str, index: int) -> "ManifestFile":
        from ..importers import convert  # Here, since most stacks list no manifest.

        try:
            converted = convert(read_documents(Path(name)))
        except ConfigError as error:
            raise ConfigError(from_file(fault, name) for fault in error.faults) from None
        except ValueError as error:
            raise ConfigError.at("manifests", index, message=f"{name} {error}") from None
        return cls(name, converted)

    @property
    def entries(self) -> Mapping[tuple[str, str], Any]:
        sections = self.converted.config.items()
        return {(section, name): entry for section, entries in sections for name, entry in entries.items()}

    def precedes(self, section: str, name: str) -> bool:
        """Whether its other documents come before this entry. A file with no entries is for the whole stack."""
        return not self.converted.config or name in self.converted.config.get(section, {})


def from_file(fault: Fault, name: str) -> Fault:
    return Fault(fault.path, f"{fault.message} (from {name})")
