"""Values that a tenant might give and no example does, to reach the branches that the examples leave out."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from outlast.api.objects import Obj, clone
from outlast.manifests.scalars import as_text
from outlast.rendering.parameters.schema import Path, Schema, children, declared, dotted, types
from outlast.rendering.values import Parameters

_DEPTH = 6
_VALUES = 2000  # in one guess, since a schema that refers to itself has no end


class Trial(NamedTuple):
    values: Obj
    change: str  # how they differ from an example's, as in "without values.ingress"
    guessed: bool = False  # some values are made up, so that they may be what is wrong


class Trials:
    def __init__(self, parameters: Obj | None) -> None:
        self._schema, self._parameters = Schema(parameters), Parameters(parameters)
        self._left = 0

    def omissions(self, values: Obj) -> Iterator[Trial]:
        """The same values, each time without one that has no default. The schema may refuse some."""
        for path in self._without_default(values, self._schema.at(()), ()):
            yield Trial(_changed(values, path, None), f"without {dotted(path)}")

    def additions(self, values: Obj) -> Iterator[Trial]:
        """The same values with everything set and switched on, and then each time with one other choice."""
        self._left = _VALUES
        full = self._filled(values, self._schema.at(()), 0)
        yield Trial(full, "with every value set", guessed=True)
        for path, choice in self._choices(full, self._schema.at(()), ()):
            listed = isinstance(choice, bool) or any("enum" in schema for schema in self._schema.at(path))
            change = f"with {dotted(path)}" + (f": {as_text(choice)}" if listed else " set")
            yield Trial(_changed(values, path, choice), change, guessed=not listed)
        yield from (trial._replace(guessed=True) for trial in self.omissions(full))

    def _without_default(self, value: Any, branches: list[Obj], path: Path) -> Iterator[Path]:
        if isinstance(value, list) and value:
            yield from self._without_default(value[0], self._schema.below(branches, 0), (*path, 0))
        for name in value if isinstance(value, dict) else ():
            below = self._schema.below(branches, name)
            if name in declared(branches) and not any("default" in schema for schema in below):
                yield (*path, name)
            yield from self._without_default(value[name], below, (*path, name))

    def _choices(self, value: Any, branches: list[Obj], path: Path) -> Iterator[tuple[Path, Any]]:
        """Both sides of each switch, each member of each `enum`, and each other value as it is in `value`."""
        if isinstance(value, dict) and declared(branches):
            if len(path) > 0:
                yield path, value
            for name in value:
                yield from self._choices(value[name], self._schema.below(branches, name), (*path, name))
        elif path:
            listed = [member for schema in branches for member in schema.get("enum", ())]
            yield from ((path, each) for each in listed or ([True, False] if isinstance(value, bool) else [value]))

    def _filled(self, given: Any, branches: list[Obj], depth: int) -> Any:
        self._left -= 1
        offered = [schema["default"] for schema in branches if schema.get("default")]
        value = given or next(iter(offered), None) or self._parameters.example(branches)
        if depth >= _DEPTH or self._left <= 0:
            return value
        if isinstance(value, list):
            items = self._schema.below(branches, 0)
            return [self._filled(item, items, depth + 1) for item in value or [None]] if items else value
        if isinstance(value, dict):
            names = declared(branches) or (["example"] if not value and children(branches, "example") else [])
            return value | {n: self._filled(value.get(n), self._schema.below(branches, n), depth + 1) for n in names}
        return True if "boolean" in types(branches) or any(s.get("default") is False for s in branches) else value


def _changed(values: Obj, path: Path, value: Any) -> Obj:
    """A copy with one value set, or for None, left out."""
    changed = clone(values)
    holder: Any = changed
    for step in path[:-1]:
        if isinstance(step, str) and not isinstance(holder.get(step), dict | list):
            holder[step] = {}
        holder = holder[step]
    if value is None:
        holder.pop(path[-1], None)
    else:
        holder[path[-1]] = value
    return changed
