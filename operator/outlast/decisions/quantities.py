"""Kubernetes quantities, which the server stores in a canonical form: 1000m comes back as 1."""

import re
from decimal import Decimal

_QUANTITY = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?)([KMGTPE]i|[numkMGTPE])?")
_LONGEST = 128  # characters. The pattern is slow to give up on a long run of digits, which a tenant can write
_FACTORS = {
    **{unit: Decimal(1000) ** power for power, unit in enumerate(("n", "u", "m", "", *"kMGTPE"), start=-3)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", start=1)},
}


def quantity(value: object) -> Decimal | None:
    match = _QUANTITY.fullmatch(text) if len(text := str(value)) <= _LONGEST else None
    return Decimal(match[1]) * _FACTORS[match[2] or ""] if match else None
