"""Which Operands to wake when something that they do not own changes."""

from collections.abc import Callable, Hashable

from outlast.api.objects import Key


class Interests:
    """A pass notes each topic before it reads it, so a change that it misses wakes it again."""

    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._keys: dict[Hashable, set[Key]] = {}
        self._topics: dict[Key, list[Hashable]] = {}

    def note(self, key: Key, topic: Hashable) -> None:
        keys = self._keys.setdefault(topic, set())
        if key not in keys:
            keys.add(key)
            self._topics.setdefault(key, []).append(topic)

    def clear(self, key: Key) -> None:
        for topic in self._topics.pop(key, ()):
            self._keys[topic].discard(key)
            if not self._keys[topic]:
                del self._keys[topic]

    def changed(self, topic: Hashable) -> None:
        for key in list(self._keys.get(topic, ())):
            self._wake(key)
