"""Telling from RBAC whether an Operand's author may have lacked the right to an object that it is about to adopt.

The admission policy vouches only for the common kinds, and cannot tell the operator who wrote. So for a Role, a quota
or a custom resource the question is turned round: could anyone who passes that policy lack the right?
"""

from collections.abc import Iterable, Mapping

from outlast.api import labels
from outlast.api.objects import Key, Obj, key_of
from outlast.decisions.adoption.guards import VERBS, VOUCHED

Rights = Mapping[str, list[Obj]]  # the rules of each subject in one namespace
_OPERATOR = "outlast-operator"


def rights_of(namespace: str, bindings: Iterable[Obj], roles: Iterable[Obj]) -> Rights:
    """From the namespace's RoleBindings and Roles, and the ClusterRoleBindings and ClusterRoles."""
    rules = {key_of(role): role.get("rules") or [] for role in roles}
    granted: dict[str, dict[Key, list[Obj]]] = {}
    for binding in bindings:
        home, role = key_of(binding).namespace, binding["roleRef"]
        key = Key(namespace if role["kind"] == "Role" else "", role["name"])
        for subject in binding.get("subjects") or ():
            name = subject["name"]
            if subject["kind"] == "ServiceAccount":
                if name == _OPERATOR and not home:
                    continue
                name = f"{subject.get('namespace') or home}/{name}"
            granted.setdefault(f"{subject['kind']} {name}", {})[key] = rules.get(key, [])
    return {subject: [rule for held in by_role.values() for rule in held] for subject, by_role in granted.items()}


def is_in_doubt(rights: Rights, group: str, plural: str, name: str) -> bool:
    """Whether someone who lacks the right to this object could have set `adopt`.

    A user may have the right to write Operands through one subject, and the rest through another.
    """
    lacking = [rules for rules in rights.values() if not all(_allows(rules, v, group, plural, name) for v in VERBS)]
    vouched = [(verb, group, plural) for group, plurals in VOUCHED.items() for plural in plurals for verb in VERBS]
    writes = (
        _allows(rules, verb, labels.GROUP, "operands") for rules in lacking for verb in ("create", "update", "patch")
    )
    return any(writes) and any(all(_allows(rules, *right, name="") for right in vouched) for rules in lacking)


def _allows(rules: list[Obj], verb: str, group: str, plural: str, name: str | None = None) -> bool:
    """Whether these rules allow a verb. With no `name`, any one object will do; with "", it must be on all."""
    asked = {"verbs": verb, "apiGroups": group, "resources": plural}
    return any(
        all(value in (held := rule.get(part) or ()) or "*" in held for part, value in asked.items())
        and (name is None or name in (rule.get("resourceNames") or (name,)))
        for rule in rules
    )
