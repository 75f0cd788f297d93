"""How a new version's parameters differ from an earlier one's, in the ways that can hold an Operand back."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from outlast.api import limits
from outlast.api.objects import Obj
from outlast.api.spelling import near_names
from outlast.manifests.scalars import as_text
from outlast.rendering.parameters import formats
from outlast.rendering.parameters.renames import RENAMED_FROM, aliases, moves
from outlast.rendering.parameters.schema import Path, Schema, declared, is_closed, is_within, types

EACH = "*"  # in a path: any item of a list, or any key of an open mapping
_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_RULES = ("pattern", "multipleOf", "uniqueItems")
_VALUES = 20_000  # compared in all, since a schema that refers to itself has no end

Names = tuple[str, ...]


class Change(NamedTuple):
    path: Names
    text: str

    def explains(self, refused: Path) -> bool:
        """Whether it may be why the value at a path is refused."""
        pairs = zip(self.path, refused, strict=False)
        return len(refused) >= len(self.path) and all(ours in (EACH, theirs) for ours, theirs in pairs)


def changes(old: Obj | None, new: Obj | None) -> list[Change]:
    """Each parameter that was removed, narrowed or made required. Both schemas must be valid."""
    return list(dict.fromkeys(_Comparison(Schema(old), Schema(new)).all()))


class _Comparison:
    def __init__(self, old: Schema, new: Schema) -> None:
        self._old, self._new = old, new
        self._moves, self._old_moves = moves(new), moves(old)
        self._left = _VALUES

    def all(self) -> Iterator[Change]:
        yield from self._compare(self._old.at(()), self._new.at(()), (), frozenset())
        for former, path in self._moves.items():
            if before := self._old.at(former):
                yield from self._compare(before, self._new.at(path), path, frozenset())
        for former in self._old_moves:
            if former not in self._moves and not self._new.at(former):
                yield Change(former, "was an old name that still worked, and no longer does")

    def _compare(self, old: list[Obj], new: list[Obj], path: Names, outer: frozenset[object]) -> Iterator[Change]:
        pair = tuple(map(id, old)), tuple(map(id, new))
        self._left -= 1
        if not new or pair in outer or len(path) > limits.VALUES_DEPTH or self._left < 0:
            return
        outer |= {pair}
        if narrowed := list(self._narrowings(old, new)):
            yield Change(path, f"was narrowed: {', '.join(narrowed)}")
        if types(old) and types(new) and not set(types(old)) & set(types(new)):
            return
        renamed, known = aliases(self._new, new), declared(new)
        for name in (*declared(old), *aliases(self._old, old)):
            inner, now = (*path, name), renamed.get(name, name)
            if inner in self._moves:
                continue
            if now in known or not is_closed(new):
                before = self._old.below(old, aliases(self._old, old).get(name, name))
                yield from self._compare(before, self._new.below(new, now), (*path, now), outer)
            else:
                yield from self._removals(
                    self._old.below(old, name), inner, [n for n in known if n not in declared(old)]
                )
        if not is_closed(old) and is_closed(new) and (not types(old) or "object" in types(old)):
            yield Change(path, "was narrowed: it takes only the names that it declares")
        yield from self._newly_required(old, new, path)
        for step in (0, EACH) if old else ():
            if step == 0 or not is_closed(old):
                yield from self._compare(self._old.below(old, step), self._new.below(new, step), (*path, EACH), outer)

    def _removals(self, old: list[Obj], path: Names, added: list[str]) -> Iterator[Change]:
        if any(is_within(former, path) for former in self._moves):  # a part of it lives on elsewhere
            for name in declared(old):
                if (*path, name) not in self._moves:
                    yield from self._removals(self._old.below(old, name), (*path, name), [])
            return
        advice = [
            f"; if it is now {near}, give that `{RENAMED_FROM}: {path[-1]}`" for near in near_names(path[-1], added)
        ]
        yield Change(path, f"was removed{''.join(advice[:1])}")

    def _newly_required(self, old: list[Obj], new: list[Obj], path: Names) -> Iterator[Change]:
        renamed = aliases(self._new, new)
        before = {renamed.get(name, name) for name in _must_be_given(self._old, old)}
        for name in _must_be_given(self._new, new):
            formers = [former for former, now in self._moves.items() if is_within(now, (*path, name))]
            moved = any(former[-1] in _must_be_given(self._old, self._old.at(former[:-1])) for former in formers)
            if name not in before and not moved:
                yield Change((*path, name), "is now required, and has no default")

    def _narrowings(self, old: list[Obj], new: list[Obj]) -> Iterator[str]:
        allowed, listed = types(new), _members(old)
        before = types(old) or ([] if listed is not None else ["any"])
        lost = [
            name
            for name in before
            if name not in (*allowed, "null") and not (name == "integer" and "number" in allowed)
        ]
        if allowed and lost and not (lost == ["any"] and _implied(old) in allowed):
            yield f"its type is {' or '.join(dict.fromkeys(allowed))}, was {' or '.join(dict.fromkeys(before))}"
        if (members := _members(new)) is not None:
            if listed is None:
                yield f"it must be one of {as_text(members)}"
            elif dropped := [member for member in listed if member not in members]:
                yield f"it may no longer be {' or '.join(map(as_text, dropped))}"
        for keyword in (*_FLOORS, *_CEILINGS, *_RULES):
            now, then = _stated(self._new, new, keyword), _stated(self._old, old, keyword)
            if keyword in _RULES:
                stricter = [rule for rule in now if rule and rule not in then]
            else:
                sign = 1 if keyword in _FLOORS else -1
                stricter = [bound for bound in now if all(sign * bound > sign * earlier for earlier in then)]
                stricter = [bound for bound in stricter if bound or keyword not in _FLOORS[2:]]  # no length is below 0
            yield from (
                f"{keyword} is {as_text(rule)}" + "".join(f", was {as_text(t)}" for t in then[:1]) for rule in stricter
            )
        yield from (f"the format {name} is enforced" for name in _enforced(self._new, new) - _enforced(self._old, old))


def _certain(schema: Schema, branches: list[Obj]) -> list[Obj]:
    """Those of a value's branches that are no alternatives."""
    return schema.branches(branches[:1], certain=True)


def _stated(schema: Schema, branches: list[Obj], keyword: str) -> list[Any]:
    return [branch[keyword] for branch in _certain(schema, branches) if keyword in branch]


def _must_be_given(schema: Schema, branches: list[Obj]) -> list[str]:
    names = (name for listed in _stated(schema, branches, "required") if isinstance(listed, list) for name in listed)
    return [name for name in names if not _has_default(schema, schema.below(branches, name, certain=True), 0)]


def _has_default(schema: Schema, branches: list[Obj], depth: int) -> bool:
    """A mapping is also made from the defaults of its fields, unless it requires more."""
    if any("default" in branch for branch in branches):
        return True
    inner = declared(branches) if depth < 4 else []
    filled = {name for name in inner if _has_default(schema, schema.below(branches, name, certain=True), depth + 1)}
    required = (branch["required"] for branch in branches if isinstance(branch.get("required"), list))
    return bool(filled) and all(filled.issuperset(names) for names in required)


def _members(branches: list[Obj]) -> list[Any] | None:
    """What `enum` and `const` allow, or None where some branch takes a whole type."""
    lists = [
        branch["enum"] if "enum" in branch else [branch["const"]]
        for branch in branches
        if branch.keys() & {"enum", "const"}
    ]
    alternatives = (inner for branch in branches for inner in (*branch.get("anyOf", ()), *branch.get("oneOf", ())))
    if not lists or any(
        isinstance(inner, dict) and not inner.keys() & {"enum", "const", "$ref"} for inner in alternatives
    ):
        return None
    return [member for listed in lists for member in listed]


def _implied(branches: list[Obj]) -> str:
    """The type that a schema with no `type` was plainly written for."""
    return (
        "object" if any("properties" in b for b in branches) else "array" if any("items" in b for b in branches) else ""
    )


def _enforced(schema: Schema, branches: list[Obj]) -> set[str]:
    stated = _stated(schema, branches, "format") if schema.root.get(formats.ENFORCE) is True else ()
    return {name for name in stated if name in formats.CHECKER.checkers}
