"""Writes YAML for people to read and keep."""

import re
from typing import Any

import yaml

# Text that PyYAML would leave bare, but that Kubernetes or Pulumi reads as a number or a flag.
_MISREAD_IN_GO = re.compile(r"[yYnN]|[-+]?(0[oOxXbB][0-9a-fA-F_]+|[0-9_]*\.?[0-9_]+\.?([eE][-+]?[0-9]+)?)")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else "'" if _MISREAD_IN_GO.fullmatch(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(*documents: Any, compact: bool = False) -> str:
    """`compact` puts a collection of plain values on one line."""
    flow = None if compact else False
    text = yaml.dump_all(
        documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120, default_flow_style=flow
    )
    return str(text).removesuffix("\n")
