"""An Operand's leave to adopt, and how far it reaches."""

import re

import pytest
from cel_expr_python import cel

from outlast.api import labels
from outlast.api.objects import Ref
from outlast.api.record import Record, Revision
from outlast.decisions.adoption import guards, leave
from outlast.decisions.adoption.writers import is_in_doubt, rights_of

NAMED, OTHER = Ref("", "Secret", "a", "named"), Ref("", "Secret", "a", "other")


def operand(generation=1, token=None, uid="1", source="db", adopt=True):
    metadata = {"namespace": "a", "name": "hello", "uid": uid, "generation": generation}
    metadata["annotations"] = {labels.CONFIRM_ADOPT: token} if token else {}
    return {"metadata": metadata, "spec": {"adopt": adopt, "valuesFrom": [{"name": source}]}}


def revision(sources):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "a", "name": "named"}}
    return Revision(version="1.0.0", objects=[secret], sources=sources, settled=True)


def lapsed(running="checked"):
    record = Record(namespace="a", name="hello", spec={}, current=revision(running))
    record = leave.with_names(record.but(leave=leave.granted(record, operand(), "checked")), revision("checked"))
    return record.but(leave=leave.granted(record, operand(), "changed"))


RENEWALS = {
    "nothing": (lapsed(), operand(), "changed", False),
    "the values going back": (lapsed(), operand(), "checked", False),
    "an edit about something else": (lapsed(), operand(2), "changed", False),
    "an edit once the new values have run": (lapsed("changed"), operand(2), "changed", True),
    "an edit of valuesFrom": (lapsed(), operand(2, source="other"), "changed", True),
    "a confirmation": (lapsed(), operand(token="1"), "changed", True),
    "a new Operand": (lapsed(), operand(uid="2"), "changed", True),
}


@pytest.mark.parametrize("after", RENEWALS)
def test_a_leave_that_has_lapsed_covers_only_the_old_names_until_it_is_renewed(after):
    record, written, sources, is_renewed = RENEWALS[after]
    permit = leave.permit_of(leave.granted(record, written, sources), written)
    assert (permit.why_not(NAMED), not permit.why_not(OTHER)) == ("", is_renewed)


def test_an_operand_that_was_restored_unchecked_can_drop_adopt_but_has_no_leave():
    restored, without = operand(uid="2"), operand(2, uid="2", adopt=False)
    assert leave.why_not_heir(lapsed(), without)
    record = lapsed().but(leave=leave.suspended(lapsed(), restored))
    assert leave.why_not_heir(record, without) is None
    assert record.leave.stamp != leave.stamp_of(restored)


@pytest.mark.parametrize(("status", "is_refused"), [({}, True), ({"history": [{"revision": 1}]}, False)])
def test_an_orphan_that_adopted_under_an_earlier_release_passes_to_no_new_operand_without_adopt(status, is_refused):
    record = Record(namespace="a", name="hello", spec={"adopt": True}, current=revision(""))
    assert bool(leave.why_not_heir(record, operand(adopt=False) | {"status": status})) is is_refused
    assert leave.why_not_heir(record, operand()) is None
    assert leave.why_not_heir(record.but(spec={}), operand(adopt=False)) is None


def edited(old, **metadata):
    return old | {"metadata": old["metadata"] | metadata}


OWNED = edited(operand(), ownerReferences=[{"kind": "ConfigMap", "name": "none", "uid": "0"}])
WRITES = {
    "a creation": (None, operand(), True),
    "a creation without adopt": (None, operand(adopt=False), False),
    "a label": (OWNED, edited(OWNED, labels={"team": "a"}), False),
    "a finalizer": (operand(), edited(operand(), finalizers=[]), False),
    "an owner, for which the garbage collector would delete it": (operand(), OWNED, True),
    "an owner, without adopt": (operand(adopt=False), OWNED | {"spec": {}}, False),
    "taking adopt off before the status shows what it took": (operand(), operand(2, adopt=False), True),
    "a deletion before the status shows what it took": (operand(), None, True),
    "a deletion without adopt": (operand(adopt=False), None, False),
}


@pytest.mark.parametrize("write", WRITES)
def test_the_policy_asks_for_rights_at_each_write_that_decides_over_adopted_objects(write):
    """CEL's own library evaluates it here, for a user who may not write records."""
    old, new, is_checked = WRITES[write]
    [condition] = guards.guards()[0]["spec"]["matchConditions"]
    expression = re.sub(r"authorizer\.[^&|]*allowed\(\)", "false", condition["expression"])
    data = {"object": new, "oldObject": old, "request": {"namespace": "a"}}
    program = cel.NewEnv(variables=dict.fromkeys(data, cel.Type.DYN)).compile(expression)
    assert program.eval(data=data).plain_value() is is_checked


def test_the_policy_stays_within_the_cost_that_kubernetes_allows():
    """A question to the authorizer costs 350,000, of 1,000,000 for an expression and 10,000,000 for a policy."""
    asked = [each["expression"].count(".check(") for each in guards.guards()[0]["spec"]["validations"]]
    assert max(asked) <= 2 and sum(asked) <= 28


def test_only_the_namespaces_that_aks_exempts_leave_a_policy_intact():
    wanted = guards.guards()[0]
    selector = {"matchExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}]}
    spec = wanted["spec"] | {"matchConstraints": wanted["spec"]["matchConstraints"] | {"namespaceSelector": selector}}
    by_aks, by_hand = (
        {"metadata": {"managedFields": [{"manager": m}]}, "spec": spec} for m in ("admissionsenforcer", "x")
    )
    assert guards.is_intact(by_aks, wanted) and not guards.is_intact(by_hand, wanted)
    assert guards.namespace_selectors([by_aks, wanted]) == [selector]


def rule(group, *resources, **more):
    return {"apiGroups": [group], "resources": list(resources), "verbs": ["*"], **more}


COMMON = [rule(group, *plurals) for group, plurals in guards.VOUCHED.items()]
OPERANDS = [rule("outlast.dev", "operands")]
RBAC = "rbac.authorization.k8s.io"


@pytest.mark.parametrize(
    ("subjects", "is_doubtful"),
    [
        ([[rule("*", "*")], OPERANDS], False),
        ([COMMON + OPERANDS], True),
        ([COMMON, OPERANDS], True),
        ([COMMON], False),
        ([[*COMMON, *OPERANDS, rule(RBAC, "roles", resourceNames=["db"])]], False),
        ([[*COMMON, *OPERANDS, rule(RBAC, "roles", resourceNames=["web"])]], True),
    ],
)
def test_a_role_is_in_doubt_if_someone_who_could_set_adopt_may_not_edit_it(subjects, is_doubtful):
    roles = [{"metadata": {"name": str(number)}, "rules": rules} for number, rules in enumerate(subjects)]
    bindings = [
        {
            "metadata": {"namespace": "a", "name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "Group", "name": name}],
        }
        for name in (role["metadata"]["name"] for role in roles)
    ]
    assert is_in_doubt(rights_of("a", bindings, roles), RBAC, "roles", "db") is is_doubtful
