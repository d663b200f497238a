"""Kubernetes quantities, such as 500m and 4Gi."""

import re
from decimal import Decimal

_SCALES = {
    "m": Decimal("0.001"),
    "": Decimal(1),
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate("kMGTPE", start=1)},
    **{f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", start=1)},
}
_QUANTITY = re.compile(r"\+?((?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d{1,2}$)?)([A-Za-z]*)", re.ASCII)

MEBIBYTE = 2**20


def amount(quantity: str) -> Decimal:
    match = _QUANTITY.fullmatch(quantity)
    if not match or match[2] not in _SCALES:
        raise ValueError("is not a quantity; write it like 2, 500m, 512Mi or 4Gi")
    return Decimal(match[1]) * _SCALES[match[2]]


def spelled(value: object) -> str:
    """The checked text of a quantity that was given as text or as a number."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    amount(text)
    return text


def spelled_bytes(value: object) -> str:
    text = spelled(value)
    if amount(text) < MEBIBYTE:
        raise ValueError("is less than a megabyte; give the unit, as in 512Mi or 4Gi (a small m means thousandths)")
    return text
