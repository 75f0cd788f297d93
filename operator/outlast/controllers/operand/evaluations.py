"""The last results of each Operand's rules, so that CEL runs only when a rule or its target has changed."""

from outlast.api.conditions import Condition
from outlast.api.limits import MIB
from outlast.api.objects import Key
from outlast.kube.shelf import Space

_BYTES_A_NAMESPACE, _BYTES = 16 * MIB, 48 * MIB  # past these, further results are worked out anew at each pass
_RESULT_BYTES = 300  # besides its message


class Evaluations:
    """`partial` tells the results for some phases from those for all objects."""

    def __init__(self) -> None:
        self._results: dict[tuple[Key, bool], tuple[str, list[Condition], int]] = {}
        self._space = Space(_BYTES_A_NAMESPACE, _BYTES)

    def get(self, key: Key, partial: bool, signature: str) -> list[Condition] | None:
        found = self._results.get((key, partial))
        return found[1] if found and found[0] == signature else None

    def keep(self, key: Key, partial: bool, signature: str, results: list[Condition]) -> None:
        self._drop(key, partial)
        size = sum(len(result.message) + _RESULT_BYTES for result in results)
        if self._space.has_room(key.namespace, size):
            self._results[key, partial] = signature, results, size
            self._space.charge(key.namespace, size)

    def forget(self, key: Key) -> None:
        for partial in (False, True):
            self._drop(key, partial)

    def _drop(self, key: Key, partial: bool) -> None:
        if found := self._results.pop((key, partial), None):
            self._space.charge(key.namespace, -found[2])
