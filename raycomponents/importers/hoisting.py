"""Says once what all roles share."""

from collections.abc import Collection, Sequence

from pydantic.alias_generators import to_camel

from ..core.merge import Manifest
from ..core.pod_options import PodOptions

POD_OPTIONS = frozenset(map(to_camel, PodOptions.model_fields))
# A role's own items are added to the entry's, so these can be shared item by item.
_BY_ITEM = {"env", "labels", "annotations", "nodeSelector", "volumes", "customResources"}


def hoist(roles: Sequence[Manifest], options: Collection[str]) -> Manifest:
    """Moves what is the same in every role out of them, and returns it."""
    shared: Manifest = {}
    for key in [key for key in roles[0] if key in options and all(key in role for role in roles)]:
        if key in _BY_ITEM:
            if items := _take_common([role[key] for role in roles], list(roles[0][key])):
                shared[key] = items
            for role in roles:
                if not role[key]:
                    del role[key]
        else:
            shared |= _take_common(roles, [key])
    return shared


def _take_common(mappings: Sequence[Manifest], keys: Sequence[str]) -> Manifest:
    first = mappings[0]
    common = {key: first[key] for key in keys if all(key in each and each[key] == first[key] for each in mappings)}
    for each in mappings:
        for key in common:
            del each[key]
    return common
