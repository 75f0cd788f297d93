"""A tenant's load is paid for by their own namespace. These judge by order; the benchmark `neighbour` has the times."""

import threading

import pytest

from outlast.api import labels, limits
from testkit.clusters.client import ApiError
from testkit.harness.packages import ask
from testkit.harness.tenants import TenantsOperand
from testkit.harness.waiting import eventually
from testkit.sample import config
from tests.cluster.faults.test_limits import NOTES, PARAMETERS, note_of
from tests.cluster.tenants.test_values import ENDLESS

DELAY = pytest.mark.cannot("Make another namespace wait behind their renders, rules or edits")


@pytest.fixture
def notes(publish):
    return publish(NOTES, parameters=PARAMETERS)


@pytest.fixture
def quiet(notes, create_operand, create_namespace):
    operand = create_operand(notes, "quiet", create_namespace("quiet"))
    operand.wait()
    return operand


def assert_is_repaired(operand):
    edit = {"data": {"note": "edited"}}
    operand.cluster.patch("ConfigMap", f"{operand.name}-0", operand.namespace, edit, manager="kubectl-edit")
    eventually(lambda: note_of(operand) == "x")


@DELAY
def test_a_repair_and_an_install_pass_a_backlog_of_endless_renders(tenant, publish, notes, quiet, create_operand):
    endless = publish(config() + ENDLESS.replace("values.replicas", "99999"))
    stuck = [tenant.create_operand(endless, f"stuck-{n}") for n in range(24)]
    assert_is_repaired(quiet)
    create_operand(notes, "new", quiet.namespace).wait()
    assert sum(bool(operand.matching("Rendered", False)) for operand in stuck) < len(stuck) * 3 / 4
    tenant.delete("Operand", None, tenant.namespace)


@pytest.mark.exclusive
@DELAY
def test_a_flooding_tenant_does_not_starve_another(operator, notes, tenant, create_operand, create_namespace):
    """Judged by order, not by time: the quiet tenant comes last, and is served while the flood's backlog waits."""
    quiet = create_operand(notes, "quiet", create_namespace("quiet"))
    quiet.wait()
    operator.freeze()
    flood = [tenant.create_operand(notes, f"flood-{n}", values={"count": 4}) for n in range(150)]
    quiet.patch(values={"note": "served"})
    operator.mark()
    stop = threading.Event()

    def keep_changing() -> None:
        for n in range(5000):
            if stop.is_set():
                return
            flood[n % len(flood)].patch(values={"note": str(n)})

    flooding = threading.Thread(target=keep_changing)
    operator.thaw()
    flooding.start()
    try:
        eventually(lambda: note_of(quiet) == "served")
    finally:
        stop.set()
        flooding.join()
    applied = [write.name for write in operator.writes() if write.resource == "configmaps" and not write.dry_run]
    ahead = {name.rpartition("-")[0] for name in applied[: applied.index("quiet-0")]}
    assert len(ahead) < len(flood) / 2


@pytest.mark.cannot("Fill the operator's memory with many or large Operands")
def test_a_tenant_is_refused_past_the_limits_and_cannot_raise_them(cluster, tenant, editor, notes, quiet):
    lowered = {labels.MAX_OPERANDS: "2", labels.MAX_SPEC_BYTES: "1Mi"}
    cluster.patch("Namespace", tenant.namespace, None, {"metadata": {"annotations": lowered}})
    with pytest.raises(ApiError, match="403"):
        editor.patch("Namespace", tenant.namespace, None, {"metadata": {"annotations": dict.fromkeys(lowered)}})
    large = tenant.create_operand(notes, "large", values={"note": "x" * 1_400_000})
    large.wait("Ready", False, "LimitExceeded")
    large.delete(wait=True)
    for name in "ab":
        tenant.create_operand(notes, name).wait()
    tenant.create_operand(notes, "c").wait("Ready", False, "LimitExceeded", "limit of 2 Operands")
    assert_is_repaired(quiet)


def entries(cluster, namespace, part, count):
    names = [f"example.org/n{n}" for n in range(count)]
    if part == "ownerReferences":  # one owner exists, or the garbage collector would delete the Operand
        real = cluster.get("Namespace", namespace)["metadata"]["uid"]
        owners = [(namespace, real), *((f"n{n}", f"uid-{n}") for n in range(1, count))]
        return [{"apiVersion": "v1", "kind": "Namespace", "name": name, "uid": uid} for name, uid in owners]
    return names if part == "finalizers" else dict.fromkeys(names, "x")


@pytest.mark.cannot("Store an Operand with thousands of labels, for the API server to announce")
@pytest.mark.parametrize("part", ["labels", "annotations", "finalizers", "ownerReferences"])
def test_an_operand_with_too_many_entries_in_its_metadata_is_not_stored(cluster, tenant, notes, part):
    def refusal(count):
        metadata = {part: entries(cluster, tenant.namespace, part, count)}
        return ask(tenant, tenant.namespace, {"package": notes.package}, metadata).refusal

    eventually(lambda: f"metadata.{part}: an Operand may have at most 128" in refusal(limits.METADATA_ENTRIES + 1))
    assert refusal(limits.METADATA_ENTRIES) == ""


@pytest.mark.cannot("Store an Operand with thousands of labels, for the API server to announce")
def test_an_operand_that_has_too_many_labels_already_runs_and_can_be_edited(cluster, tenant, notes, create_operand):
    many = entries(cluster, tenant.namespace, "labels", 300)
    eventually(lambda: ask(tenant, tenant.namespace, {"package": notes.package}, {"labels": many}).refusal)
    create_operand(notes, labels=many).wait()  # by an administrator, as in a restore
    hello = TenantsOperand(cluster, "hello", tenant.namespace, tenant=tenant)
    hello.patch(values={"note": "edited"})
    eventually(lambda: note_of(hello) == "edited")
    hello.label({"example.org/n0": "changed", "example.org/n1": None})
    with pytest.raises(ApiError, match="at most 128"):
        hello.label({"one": "more"})
    hello.delete(wait=True)


@pytest.mark.cannot("Cost the operator its Lease with a ring of dependencies")
def test_a_ring_of_large_operands_stops_no_repair(cluster, operator, tenant, notes, quiet):
    def term():
        (lease,) = cluster.list("Lease", "outlast-state")
        return lease["spec"]["holderIdentity"], lease["spec"]["acquireTime"]

    before, names = term(), [f"ring-{n}" for n in range(20)]
    ring = [
        tenant.create_operand(
            notes,
            name,
            values={"free": {"text": "x" * 400_000}},
            dependsOn=[{"name": other} for other in names if other != name],
        )
        for name in names
    ]
    assert_is_repaired(quiet)
    for operand in ring:  # their namespace rests after each large call, while other tests are about
        operand.wait("Ready", False, "DependencyNotReady", "has a cycle", timeout=300)
    assert term() == before
    tenant.delete("Operand", None, tenant.namespace)
