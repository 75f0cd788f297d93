"""Where an informer keeps its objects, within an allowance of memory for each namespace and for all together."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import orjson

from outlast.api import limits
from outlast.api.objects import Key, Obj

_OVERHEAD = 320  # bytes of one entry besides its data
_PACKS_FROM = 16 * limits.MIB  # below this, memory is cheaper than the time to compress
_RESERVED = 256  # a namespace can always have one part in so many of its allowance
_SAMPLE_BYTES = 12 * limits.KIB
_RAW_DEFLATE = -14  # no header, and a window that holds the sample


class Space:
    """An allowance of bytes that several informers share. However full it is, each namespace may hold a little."""

    def __init__(self, each: int, total: int) -> None:
        self.used = 0
        self._each = each
        self._total = total
        self._by_namespace: Counter[str] = Counter()

    def has_room(self, namespace: str, size: int) -> bool:
        after = self._by_namespace[namespace] + size
        return after <= self._each and (self.used + size <= self._total or after <= self._each // _RESERVED)

    def charge(self, namespace: str, size: int) -> None:
        self.used += size
        self._by_namespace[namespace] += size
        if not self._by_namespace[namespace]:
            del self._by_namespace[namespace]


@dataclass(frozen=True)
class Bounds:
    """What becomes of an object that is large, or finds no room: `stub` stands in for it, or else it is left out."""

    allowance: Space
    stub: Callable[[Obj], Obj] | None = None
    stubs: Space | None = None  # past it, an object that nobody has asked for does not even get a stub
    packs: bool = False  # not for what is compressed already, or is also held as dicts by whoever hears of it
    payer: Callable[[Key], str] = lambda key: key.namespace
    is_likely: Callable[[Obj, int], bool] = lambda _obj, _size: True  # to be asked for, given its size as JSON


@dataclass(slots=True)
class Entry:
    version: str
    data: bytes
    stands_for: int = 0  # if it is a stub: the size of the object as JSON
    is_packed: bool = False
    was_asked_for: bool = False

    @property
    def is_stub(self) -> bool:
        return self.stands_for > 0


class Shelf:
    """Objects are held as JSON bytes, a fifth of their size as dicts, so every read gives a private copy.

    Once the allowance fills they are also compressed, against the first as a sample, since those of a kind are alike.
    """

    def __init__(self, bounds: Bounds | None = None) -> None:
        self.entries: dict[Key, Entry] = {}
        self.gaps: set[str] = set()  # the namespaces with objects of which not even a stub is held
        self._bounds = bounds
        self._sample = b""

    def __iter__(self) -> Iterator[Obj]:
        return map(self.open, list(self.entries.values()))

    def open(self, entry: Entry) -> Obj:
        data = zlib.decompressobj(_RAW_DEFLATE, self._sample).decompress(entry.data) if entry.is_packed else entry.data
        obj: Obj = orjson.loads(data)
        return obj

    def put(self, key: Key, version: str, obj: Obj, *, asked: bool = False, as_stub: bool = False) -> bool:
        """Hold as much of the object as the bounds allow. False if it is left out as if it did not exist."""
        earlier, bounds = self.remove(key), self._bounds
        entry = Entry(version, _json(obj), was_asked_for=asked or (earlier is not None and earlier.was_asked_for))
        if bounds is None:
            self.entries[key] = entry
            return True
        size, payer = len(entry.data), bounds.payer(key)
        is_small = size <= limits.HELD_OBJECT_BYTES or not payer  # no tenant writes what has no namespace
        if is_small and not as_stub and (entry.was_asked_for or bounds.is_likely(obj, size)):
            self._fill(entry, entry.data, bounds)
            if bounds.allowance.has_room(payer, _cost(entry)):
                self._enter(key, entry)
                return True
        if bounds.stub is None:
            return False
        entry.stands_for = size
        self._fill(entry, _json(bounds.stub(obj)), bounds)
        if entry.was_asked_for or bounds.stubs is None or bounds.stubs.has_room(payer, _cost(entry)):
            self._enter(key, entry)
        else:
            self.gaps.add(key.namespace)
        return True

    def remove(self, key: Key) -> Entry | None:
        if entry := self.entries.pop(key, None):
            self._charge(key, entry, -_cost(entry))
        return entry

    def release(self) -> None:
        """Give back its share of the allowance, for good. What it holds can still be read."""
        for key, entry in self.entries.items():
            self._charge(key, entry, -_cost(entry))
        self._bounds = None

    def _enter(self, key: Key, entry: Entry) -> None:
        self.entries[key] = entry
        self._charge(key, entry, _cost(entry))

    def _charge(self, key: Key, entry: Entry, size: int) -> None:
        if (bounds := self._bounds) and (allowance := bounds.stubs if entry.is_stub else bounds.allowance):
            allowance.charge(bounds.payer(key), size)

    def _fill(self, entry: Entry, data: bytes, bounds: Bounds) -> None:
        entry.data, entry.is_packed = data, bounds.packs and bounds.allowance.used > _PACKS_FROM
        if entry.is_packed:
            self._sample = self._sample or data[:_SAMPLE_BYTES]
            packer = zlib.compressobj(1, zlib.DEFLATED, _RAW_DEFLATE, 6, zdict=self._sample)
            entry.data = packer.compress(data) + packer.flush()


def _cost(entry: Entry) -> int:
    return len(entry.data) + _OVERHEAD


def _json(obj: Obj) -> bytes:
    return bytes(memoryview(orjson.dumps(obj)))  # orjson's own buffer is oversized
