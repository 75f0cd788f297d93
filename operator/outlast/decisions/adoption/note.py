"""The note of which writes of Operands came before the admission policy. It must fit in one annotation.

It names each such write. Where they are too many, it names the namespaces that have the most instead. There an Operand
counts as checked if it is younger than all that were noted, or is confirmed with a token that did not exist before.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from outlast.api import labels
from outlast.api.objects import Obj, annotation, digest, key_of
from outlast.decisions.adoption import leave

_MOST = 12_000  # names of 17 bytes, of the 256 KiB that an object's annotations may take
_EVERYWHERE = "*"


@dataclass(frozen=True)
class Note:
    edition: str  # of the policy and its binding
    newest: str  # the latest creationTimestamp among the noted Operands
    token: str
    names: frozenset[str]

    @classmethod
    def parse(cls, text: str) -> Self:
        head, *names = text.split(" ")
        edition, newest, token, *_ = (*head.split(","), "", "")
        return cls(edition, newest, token, frozenset(names))

    def __str__(self) -> str:
        return " ".join([f"{self.edition},{self.newest},{self.token}", *sorted(self.names)])

    def doubt(self, operand: Obj) -> leave.Permit | None:
        """The refusal for an Operand whose last write may have come before the note, or else None."""
        if leave.stamp_of(operand) in self.names:
            return leave.unchecked(operand)
        if self.names.isdisjoint((_EVERYWHERE, _name_of(key_of(operand).namespace))):
            return None
        is_confirmed = (annotation(operand, labels.CONFIRM_ADOPT) or "").startswith(self.token)
        is_new = operand["metadata"]["creationTimestamp"] > self.newest
        return None if is_confirmed or is_new else leave.unchecked(operand, self.token)


def names_for(stamps: Mapping[str, Sequence[str]]) -> frozenset[str]:
    """What a note says of these writes, which are given by namespace."""
    if len(stamps) > _MOST:
        return frozenset([_EVERYWHERE])
    names: set[str] = set()
    spare = _MOST - len(stamps)
    for namespace, own in sorted(stamps.items(), key=lambda item: len(item[1])):
        spare -= len(own) - 1
        names.update(own if spare >= 0 else [_name_of(namespace)])
    return frozenset(names)


def _name_of(namespace: str) -> str:
    return digest(namespace)[:16]
