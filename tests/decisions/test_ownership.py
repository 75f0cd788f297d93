"""Whose an object is, by the record and by what its field managers show."""

import pytest

from outlast.api import labels
from outlast.api.record import Entry, Record, Revision
from outlast.decisions.operand.rebuilding import believer
from outlast.decisions.ownership import holds

BORN, LATER = "2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"
OWNER = {"f:labels": {f"f:{labels.OPERAND}": {}, f"f:{labels.NAMESPACE}": {}}}
STAMPS = {"f:annotations": {f"f:{labels.DIGEST}": {}, f"f:{labels.VERSION}": {}}}


def wrote(manager, marks, operation="Update", time=BORN):
    return {"manager": manager, "operation": operation, "time": time, "fieldsV1": {"f:metadata": marks}}


APPLIED = [wrote("outlast", OWNER | STAMPS, "Apply")]
RELABELLED = [wrote("outlast", STAMPS, "Apply"), wrote("kubectl-label", OWNER, time=LATER)]
FORGED = [wrote("kubectl-create", {}), wrote("kubectl-patch", OWNER | STAMPS)]
RESTORED = [wrote("kubectl-create", OWNER | STAMPS), wrote("kube-controller-manager", {})]


def live(managers, owner="hello", digest="other", namespace="a", keep=False):
    annotations = {labels.DIGEST: digest, labels.KEEP: str(keep).lower()}
    metadata = {"name": "x", "namespace": namespace, "uid": "1", "creationTimestamp": BORN, "managedFields": managers}
    metadata |= {"labels": labels.owner_labels("a", owner) if owner else {}, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


def record(uid=None, **entry):
    """With no arguments it lists nothing. `pending=False` alone is an entry of an earlier release."""
    inventory = {"/ConfigMap/a/x": Entry(api_version="v1", **entry)} if entry or uid else {}
    uids = dict.fromkeys(inventory, uid) if uid else {}
    current = Revision(version="1.0.0", objects=[live([], digest="recorded")])
    return Record(namespace="a", name="hello", spec={}, inventory=inventory, uids=uids, current=current)


def terminating(obj):
    return obj | {"metadata": obj["metadata"] | {"deletionTimestamp": LATER}}


HELD = {
    "pruned, and not yet gone": (record(), terminating(live(APPLIED)), True),
    "another's, not yet gone": (record(), terminating(live(APPLIED, "rival")), False),
    "labelled by a tenant, and not yet gone": (record(), terminating(live(FORGED)), False),
    "just created": (record(pending=True), live(APPLIED), True),
    "relabelled before it settled": (record(pending=True), live(RELABELLED, "rival", "recorded"), True),
    "labelled by a tenant": (record(pending=True), live(FORGED, digest="recorded"), False),
    "another's, relabelled for us": (record(pending=True), live(RELABELLED), False),
    "a perfect forgery of a known stranger": (record(pending=True, foreign="1"), live(APPLIED), False),
    "a perfect forgery that is not listed": (record(), live(APPLIED), False),
    "kept by an earlier Operand": (record(), live(APPLIED, keep=True), True),
    "kept by an earlier Operand that adopted": (record(pending=True), live(APPLIED, digest="sealed"), False),
    "stripped of every mark": (record(uid="1"), live([], None, None), True),
    "relabelled for another": (record(uid="1"), live(RELABELLED, "rival"), True),
    "adopted by another": (record(uid="1"), live(APPLIED, "rival"), False),
    "restored from a backup": (record(uid="0"), live(RESTORED), True),
    "replaced by a stranger, and labelled": (record(uid="0"), live(FORGED), False),
    "recorded by an earlier release": (record(pending=False), live([]), True),
    "an earlier release's intention": (record(pending=False), live([], None), False),
}


@pytest.mark.parametrize("case", HELD)
def test_the_record_says_whose_an_object_is(case):
    known, obj, is_held = HELD[case]
    assert holds(known, obj) is is_held


def test_an_object_that_was_created_again_and_then_stripped_of_every_mark_is_still_held():
    """A repair gives it a new UID, and `kubectl replace` takes the marks."""
    assert holds(record(uid="0"), live([], None, None), was_seen_labelled=True)
    assert not holds(record(uid="0"), live([], None, None))


BELIEVED = {
    "applied": (live(APPLIED), [], True),
    "restored": (live(RESTORED), [], True),
    "restored and then patched by Velero": (live([wrote("velero", OWNER | STAMPS, time=LATER)]), [], True),
    "marked later by the manager that made it": (live([wrote("kubectl", OWNER | STAMPS, time=LATER)]), [], False),
    "marked by another": (live(FORGED), [], False),
    "with no managers": (live([]), [], False),
    "in an unknown namespace": (live(APPLIED, namespace="b"), [], False),
    "in a namespace that the status shows": (live(APPLIED, namespace="b"), [{"namespace": "b"}], True),
}


@pytest.mark.parametrize("case", BELIEVED)
def test_a_lost_record_takes_in_only_what_outlast_labelled(case):
    obj, shown, is_believed = BELIEVED[case]
    empty = Record(namespace="a", name="hello", spec={})
    assert believer(empty, {"status": {"objects": shown}})(obj) is is_believed
