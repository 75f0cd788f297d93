"""The last results of each Operand's rules, so that CEL runs only when a rule or its target has changed."""

from collections import Counter

from outlast.api.conditions import Condition
from outlast.api.limits import MIB
from outlast.api.objects import Key

_BYTES_A_NAMESPACE = 16 * MIB  # past this, further results are worked out anew at each pass
_RESULT_BYTES = 300  # besides its message


class Evaluations:
    """`partial` tells the results for some phases from those for all objects."""

    def __init__(self) -> None:
        self._results: dict[tuple[Key, bool], tuple[str, list[Condition], int]] = {}
        self._sizes: Counter[str] = Counter()

    def get(self, key: Key, partial: bool, signature: str) -> list[Condition] | None:
        found = self._results.get((key, partial))
        return found[1] if found and found[0] == signature else None

    def keep(self, key: Key, partial: bool, signature: str, results: list[Condition]) -> None:
        self._drop(key, partial)
        size = sum(len(result.message) + _RESULT_BYTES for result in results)
        if self._sizes[key.namespace] + size <= _BYTES_A_NAMESPACE:
            self._results[key, partial] = signature, results, size
            self._sizes[key.namespace] += size

    def forget(self, key: Key) -> None:
        for partial in (False, True):
            self._drop(key, partial)

    def _drop(self, key: Key, partial: bool) -> None:
        if found := self._results.pop((key, partial), None):
            self._sizes[key.namespace] -= found[2]
            if not self._sizes[key.namespace]:
                del self._sizes[key.namespace]
