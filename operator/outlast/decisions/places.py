"""How each namespace has used its places in one rollout, so that none can take them from the others."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from outlast.api.objects import Key
from outlast.decisions.rollout import Member, Usage


class Ledger:
    """The places that each namespace has held and wasted.

    It is kept by namespace, since a tenant can delete or pin an Operand and with that wipe its record clean.

    A new leader starts a new one, which changes only the order in which namespaces go.
    """

    def __init__(self, now: float) -> None:
        self.usage: defaultdict[str, Usage] = defaultdict(Usage)
        self._placed: set[Key] = set()  # those that were given a place, and have not wasted it
        self._holding: Counter[str] = Counter()  # the places that each namespace has held since `_noted`
        self._noted = now

    def note(self, members: Sequence[Member], now: float) -> None:
        for namespace, places in self._holding.items():
            self.usage[namespace].seconds += places * (now - self._noted)
        moving = [m.key for m in members if m.state == "updating" and not m.lapsed]
        ended = {m.key for m in members if m.key in self._placed and _has_told_something(m)}
        for key in self._placed.difference(moving, ended):
            self.usage[key.namespace].wasted += 1
        for member in members:
            if member.forgiven:
                self.usage[member.key.namespace].forgiven = True
        self._placed, self._holding, self._noted = ended, Counter(), now
        self.grant(moving)

    def grant(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._placed.add(key)
            self._holding[key.namespace] += 1

    def take_back(self, key: Key) -> None:
        """Forget a place that a halt has ended before it was taken, so that it does not count as wasted."""
        self._placed.discard(key)


def _has_told_something(member: Member) -> bool:
    """Whether its place showed that the release works, or that it does not."""
    return member.state in ("updated", "failing") or (member.state == "failed" and (member.counts or member.forgiven))
