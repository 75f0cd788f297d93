"""A bound on what passes hold at one time. A pass that finds no share ends, and only its key waits."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from outlast.turns.flows import Flow
from outlast.turns.line import Line

K = TypeVar("K", bound=Hashable)


class Allowance(Generic[K]):
    def __init__(self, wake: Callable[[K], None], *, each: int, total: int, sure: int) -> None:
        """A flow may hold `each`, and all together `total` and one share more. Any flow can always have `sure`.

        `wake` is called for a key that has waited, once its share has been set aside.
        """
        self._wake = wake
        self._each, self._total, self._sure = each, total, sure
        self._shares: dict[K, tuple[Flow, int]] = {}
        self._held: Counter[Flow] = Counter()
        self._sum = 0
        self._line: Line[K] = Line()
        self._wanted: dict[K, tuple[Flow, int]] = {}

    def __len__(self) -> int:
        return len(self._line)

    def is_held_by(self, key: K) -> bool:
        return key in self._shares

    def take(self, key: K, flow: Flow, amount: int, *, anyway: bool = False) -> bool:
        """Raise the key's share to this amount, if there is that much."""
        amount, had = min(amount, self._each), self._shares.get(key, (flow, 0))[1]
        if amount <= had:
            return True
        if not (anyway or self._fits(flow, amount, had)):
            return False
        self._shares[key] = flow, amount
        self._held[flow] += amount - had
        self._sum += amount - had
        return True

    def wait(self, key: K, flow: Flow, amount: int) -> None:
        """A key that was waiting already keeps its place."""
        self._wanted[key] = flow, min(amount, self._each)
        self._line.push(flow, key)

    def leave(self, key: K, *, keeps_waiting: bool) -> None:
        """Call it when a pass has ended."""
        if not keeps_waiting and key in self._wanted:
            del self._wanted[key]
            self._line.discard(key)
        if share := self._shares.pop(key, None):
            self._sum -= share[1]
            self._held -= Counter({share[0]: share[1]})
        if share or keeps_waiting:
            while (woken := self._line.pop(self._has_any_left, self._would_fit)) is not None:
                self.take(woken, *self._wanted.pop(woken), anyway=True)
                self._wake(woken)

    def _has_any_left(self, flow: Flow) -> bool:
        return self._fits(flow, 1, 0)

    def _would_fit(self, key: K) -> bool:
        return self._fits(*self._wanted[key], 0)

    def _fits(self, flow: Flow, amount: int, had: int) -> bool:
        """A flow's only share needs no more than that the total is not exceeded yet, or small ones would starve it."""
        others = self._held[flow] - had
        held, of_all = others + amount, self._sum - had + (amount if others else 0)
        return held <= self._sure or (held <= self._each and of_all <= self._total)
