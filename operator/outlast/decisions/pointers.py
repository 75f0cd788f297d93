"""JSON pointers with wildcards, followed down an object."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_REMEMBERED_CHARS = 1024


class _Branch:
    """The ends of the pointers that begin alike. They are told apart only as far as an object is walked."""

    def __init__(self) -> None:
        self.is_end = False
        self._ends: list[str] = []
        self._below: dict[str, _Branch] = {}

    def add(self, end: str) -> None:
        if end:
            self._ends.append(end)
        else:
            self.is_end = True

    def below(self, name: str) -> list["_Branch"]:
        if self.is_end:
            return [self]
        self.split()
        return [self._below[step] for step in {name, "*"} if step in self._below]

    def split(self) -> Iterable["_Branch"]:
        """Tell the pointers apart by their next step."""
        while self._ends:
            step, slash, end = self._ends.pop()[1:].partition("/")
            self._below.setdefault(step.replace("~1", "/").replace("~0", "~"), _Branch()).add(slash + end)
        return self._below.values()


class Paths(NamedTuple):
    """What is left of some pointers after walking down an object."""

    rest: tuple[_Branch, ...]

    @property
    def here(self) -> bool:
        return bool(self.rest) and any(branch.is_end for branch in self.rest)

    def step(self, name: str | int) -> "Paths":
        if not self.rest:
            return self
        return Paths(tuple(found for branch in self.rest for found in branch.below(str(name))))


def parse_pointers(pointers: tuple[str, ...]) -> Paths:
    return (_remembered if sum(map(len, pointers)) <= _REMEMBERED_CHARS else _parsed)(pointers)


def _parsed(pointers: tuple[str, ...]) -> Paths:
    root = _Branch()
    for each in pointers:
        root.add(each)
    return Paths((root,) if pointers else ())


@lru_cache(maxsize=128)
def _remembered(pointers: tuple[str, ...]) -> Paths:
    """Split to the end beforehand, so that no walk changes it: threads share it with the event loop."""
    paths = _parsed(pointers)
    unsplit = list(paths.rest)
    while unsplit:
        unsplit += unsplit.pop().split()
    return paths


def pointer(path: Iterable[str]) -> str:
    return "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in path)
