"""An example as a tenant would have written it for an earlier version, to try the upgrade from that."""

from outlast.api.objects import Obj, clone, dig
from outlast.rendering.parameters.renames import former_names
from outlast.rendering.parameters.schema import Path, Schema, is_within


def step_back(spec: Obj, refused: list[Path], parameters: Obj | None) -> Obj:
    """An Operand's spec in which each value that the earlier version refuses has its old name, or is left out.

    `parameters` are today's. What comes out may be refused in turn, for a name that changed further down.
    """
    spec, schema = clone(spec), Schema(parameters)
    values = spec.setdefault("values", {})
    for path in refused:
        names = tuple(str(step) for step in path[: next((i for i, s in enumerate(path) if isinstance(s, int)), None)])
        if not names:
            continue
        old = _former(schema, names)
        if isinstance(holder := dig(values, *names[:-1]), dict) and names[-1] in holder:
            value = holder.pop(names[-1])
            for name, item in _moved(schema, names, value) if old is None else [(old, value)]:
                _put(values, name, item)
        for source in list(spec.get("valuesFrom", ())):
            if is_within(given := tuple(source["path"].split(".")), names):
                source["path"] = (
                    ".".join((*old, *given[len(names) :])) if old else ".".join(_former(schema, given) or ())
                )
        spec["valuesFrom"] = [source for source in spec.get("valuesFrom", ()) if source["path"]]
    return spec


def _former(schema: Schema, names: tuple[str, ...]) -> tuple[str, ...] | None:
    for old in former_names(schema.at(names)):
        return tuple(old.removeprefix("values.").split(".")) if "." in old else (*names[:-1], old)
    return None


def _moved(schema: Schema, names: tuple[str, ...], value: object) -> list[tuple[tuple[str, ...], object]]:
    """The values within a new mapping that came from outside it, by their old paths."""
    found: list[tuple[tuple[str, ...], object]] = []
    for name, item in value.items() if isinstance(value, dict) else ():
        old = _former(schema, (*names, name))
        found += [(old, item)] if old and not is_within(old[:-1], names) else _moved(schema, (*names, name), item)
    return found


def _put(values: Obj, names: tuple[str, ...], value: object) -> None:
    for name in names[:-1]:
        if not isinstance(values := values.setdefault(name, {}), dict):
            return
    values[names[-1]] = value
