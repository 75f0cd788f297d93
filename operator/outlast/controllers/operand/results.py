"""The last result of some CEL for each Operand, so that it runs only when an expression or its target has changed."""

from typing import Generic, TypeVar

from outlast.api.objects import Key
from outlast.kube.shelf import Space

T = TypeVar("T")


class Results(Generic[T]):
    """A result that finds no room in `space` is not kept, and so is worked out anew at each pass."""

    def __init__(self, space: Space) -> None:
        self._kept: dict[Key, tuple[str, T, int]] = {}
        self._space = space

    def get(self, key: Key, signature: str) -> T | None:
        found = self._kept.get(key)
        return found[1] if found and found[0] == signature else None

    def keep(self, key: Key, signature: str, result: T, size: int) -> None:
        self.forget(key)
        if self._space.has_room(key.namespace, size):
            self._kept[key] = signature, result, size
            self._space.charge(key.namespace, size)

    def forget(self, key: Key) -> None:
        if found := self._kept.pop(key, None):
            self._space.charge(key.namespace, -found[2])
