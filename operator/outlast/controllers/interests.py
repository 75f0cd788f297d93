"""Which Operands to wake when something that they do not own changes."""

from collections.abc import Callable, Hashable

from outlast.api.objects import Key


class Interests:
    """A pass notes each topic before it reads it, so a change that it misses wakes it again.

    Only a topic's hash is kept, so a long name takes no more room than a short one. A collision costs one idle pass.
    """

    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._keys: dict[int, Key | set[Key]] = {}  # most topics interest one Operand, and a set takes 200 bytes
        self._topics: dict[Key, list[int]] = {}

    def note(self, key: Key, topic: Hashable) -> None:
        known = self._keys.get(code := hash(topic))
        if known is None:
            self._keys[code] = key
        elif key in (keys := known if isinstance(known, set) else {known}):
            return
        else:
            keys.add(key)
            self._keys[code] = keys
        self._topics.setdefault(key, []).append(code)

    def clear(self, key: Key) -> None:
        for code in self._topics.pop(key, ()):
            if isinstance(keys := self._keys[code], set) and len(keys) > 1:
                keys.discard(key)
            else:
                del self._keys[code]

    def changed(self, topic: Hashable) -> None:
        if known := self._keys.get(hash(topic)):
            for key in list(known) if isinstance(known, set) else [known]:
                self._wake(key)
