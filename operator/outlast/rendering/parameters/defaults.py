"""Laying the values of policies under a tenant's, as far as a template has names for them."""

from outlast.api.objects import Obj
from outlast.rendering.documents import merged
from outlast.rendering.parameters.schema import Schema, declared, is_closed


def underlay(schema: Schema, offered: Obj, given: Obj) -> Obj:
    return merged(_for_schema(schema, schema.at(()), offered, given), given)


def _for_schema(schema: Schema, branches: list[Obj], offered: Obj, given: Obj) -> Obj:
    """Those of the policies' values that the schema has names for.

    A mapping that a policy begins must still get the rest of the default that it would have had.
    """
    known, kept = declared(branches), {}
    for name, value in offered.items():
        if is_closed(branches) and name not in known:
            continue
        below = schema.below(branches, name)
        if isinstance(value, dict) and value:
            own = given.get(name)
            if not (value := _for_schema(schema, below, value, own if isinstance(own, dict) else {})):
                continue
            default = next((branch["default"] for branch in below if "default" in branch), None)
            if isinstance(default, dict) and name not in given:
                value = merged(default, value)
        kept[name] = value
    return kept
