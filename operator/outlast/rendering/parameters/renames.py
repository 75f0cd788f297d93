"""Accepting values under the names that `x-renamed-from` says they had."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from outlast.api import limits
from outlast.api.objects import Obj, dig
from outlast.rendering.parameters.problems import Problem, secret_around
from outlast.rendering.parameters.schema import Path, Schema, declared, dotted, is_within

RENAMED_FROM = "x-renamed-from"

Names = tuple[str, ...]


@dataclass
class Notes:
    """What is learnt about one Operand's values while they are resolved."""

    hidden: list[Path] = field(default_factory=list)  # where the values from Secrets are
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def former_names(branches: list[Obj]) -> list[str]:
    """What a value's `x-renamed-from` lists. Anything but text there is left to `lint`."""
    given = (schema.get(RENAMED_FROM) for schema in branches)
    return [old for each in given for old in (each if isinstance(each, list) else [each]) if isinstance(old, str)]


def aliases(schema: Schema, branches: list[Obj]) -> dict[str, str]:
    """The old names within one mapping, each with today's. A name that is still declared is no old one."""
    names = declared(branches)
    pairs = ((old, name) for name in names for old in former_names(schema.below(branches, name)))
    return {old: name for old, name in pairs if "." not in old and old not in names}


def moves(schema: Schema) -> dict[Names, Names]:
    """The values that came from another mapping, by their old paths. A dotted name is a path from the top."""

    def walk(branches: list[Obj], path: Names, outer: frozenset[int]) -> Iterator[tuple[Names, Names]]:
        for former in former_names(branches):
            old = tuple(former.removeprefix("values.").split("."))
            if "." in former and path and old != path and (is_within(path, old) or not is_declared(schema, old)):
                yield old, path
        fresh = [branch for branch in branches if id(branch) not in outer]  # a schema may refer to itself
        for name in declared(fresh) if len(path) < limits.VALUES_DEPTH else ():
            yield from walk(schema.below(fresh, name), (*path, name), outer | set(map(id, fresh)))

    return dict(walk(schema.at(()), (), frozenset()))


def is_declared(schema: Schema, path: Names) -> bool:
    return path[-1] in declared(schema.at(path[:-1]))


class Renames:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._moves = moves(schema)

    def path(self, given: Names, notes: Notes) -> Names:
        """Today's form of a path in `valuesFrom`."""
        path = given
        for old, new in self._moves.items():
            if path == old or (is_within(path, old) and not is_within(new, old)):
                path = (*new, *path[len(old) :])
                break
        branches, current = self._schema.at(()), []
        for name in path:
            current.append(aliases(self._schema, branches).get(name, name))
            branches = self._schema.below(branches, current[-1])
        if tuple(current) != given:
            notes.warnings.append(f"valuesFrom: the path {'.'.join(given)} is now {'.'.join(current)}")
        return tuple(current)

    def apply(self, values: Obj, notes: Notes) -> None:
        """Give each value its name of today, in place."""
        taken = [(old, new, _take(values, old)) for old, new in self._moves.items() if _holds(values, old, new)]
        self._rename(values, self._schema.at(()), (), notes)
        for old, new, value in taken:
            holder: Any = values
            for name in new[:-1]:
                holder = holder.setdefault(name, {}) if isinstance(holder, dict) else None
            if secret_around(old, notes.hidden):
                notes.hidden.append(new)
            if isinstance(holder, dict):
                self._rename(value, self._schema.at(new), new, notes)
                _settle(holder, old, new, value, notes)
            else:
                notes.problems.append(Problem(old, f"now called {dotted(new)}, but {dotted(new[:-1])} is no mapping"))

    def _rename(self, value: Any, branches: list[Obj], path: Path, notes: Notes) -> None:
        if not branches or not isinstance(value, dict | list):
            return
        if isinstance(value, dict):
            for old, new in aliases(self._schema, branches).items():
                if old in value:
                    _settle(value, (*path, old), (*path, new), value.pop(old), notes)
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list):
                self._rename(item, self._schema.below(branches, step), (*path, step), notes)


def _holds(values: Obj, old: Names, new: Names) -> bool:
    """Whether the values use this old path.

    A value that moved into a mapping of its own old name, as `image` to `image.repository`, is old if no mapping.
    """
    holder = dig(values, *old[:-1])
    if not isinstance(holder, dict) or old[-1] not in holder:
        return False
    return not (is_within(new, old) and isinstance(holder[old[-1]], dict | None))


def _take(values: Obj, old: Names) -> Any:
    """Remove a value, and the mappings that held nothing else."""
    value = dig(values, *old[:-1]).pop(old[-1])
    for depth in range(len(old) - 1, 0, -1):
        if dig(values, *old[:depth]) == {}:
            del dig(values, *old[: depth - 1])[old[depth - 1]]
    return value


def _settle(holder: Obj, old: Path, new: Path, value: Any, notes: Notes) -> None:
    name, secret = str(new[-1]), secret_around(old, notes.hidden)
    if value is not None and holder.get(name) not in (None, value):
        clash = "the value from a Secret sets one thing under its old and its new name"
        text = clash if secret else f"now called {dotted(new)}, which is set too; keep only that"
        notes.problems.append(Problem(secret or old, text))
    elif holder.get(name) is None:
        holder[name] = value
    if secret:
        notes.warnings.append(f"{dotted(secret)}: in the value from a Secret, {old[-1]} is now called {name}")
    else:
        notes.warnings.append(f"{dotted(old)} is now called {dotted(new)}")
