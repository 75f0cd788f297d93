"""What any release has stored, every later one opens and acts on, without changing a pod. See capture.py."""

import json
import re
from pathlib import Path

import pytest

from outlast.api.record import FORMAT
from testkit.harness import installation
from testkit.harness.handles import Operand, Template
from testkit.harness.installation import STATE_NAMESPACE
from testkit.harness.looking import image_of, runs, secret_value
from testkit.harness.operator import LEASE, Operator
from testkit.harness.waiting import eventually
from tests.cluster.formats.capture import NAMESPACE, PACKAGE, ROLLOUT, ROLLOUT_OPERANDS

STORED = Path(__file__).with_name("stored")
FIXTURES, ROLLOUTS = (sorted(STORED.glob(f"{sort}-*.json")) for sort in ("format", "rollout"))


def test_the_present_format_has_a_fixture_with_each_sort_of_state():
    state = [secret["metadata"] for path in FIXTURES for secret in json.loads(path.read_text())["state"]]
    heads = [each for each in state if each.get("annotations", {}).get("outlast.dev/format") == str(FORMAT)]
    sorts = {(each["labels"]["outlast.dev/state"], "outlast.dev/parts" in each["annotations"]) for each in heads}
    assert sorts >= {("record", False), ("record", True), ("template", False)}


def each_of(paths):
    return pytest.mark.parametrize("stored", paths, ids=lambda path: path.stem, indirect=True)


@pytest.fixture
def stored(request, cluster):
    """The cluster as the earlier release left it, with no operator."""
    stored = json.loads(request.param.read_text())
    (namespace,) = {obj["metadata"]["namespace"] for obj in stored["resources"] if obj["kind"] == "Operand"}
    installation.grant_access(cluster)
    eventually(lambda: cluster.get("Namespace", namespace) is None, 60)
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n}} for n in (namespace, STATE_NAMESPACE)
    )
    cluster.apply(stored["others"])
    cluster.apply([*stored["applied"], *stored["state"]], manager="outlast")
    for resource in stored["resources"]:
        metadata = cluster.create({**resource, "status": {}})["metadata"]
        status = re.sub(r'"observedGeneration": \d+', '"observedGeneration": 1', json.dumps(resource["status"]))
        address = resource["kind"], metadata["name"], metadata.get("namespace")
        cluster.patch(*address, {"status": json.loads(status)}, subresource="status")
    yield stored
    Operator(cluster).kill()
    cluster.delete("Namespace", namespace)
    for obj in (*stored["resources"], *stored["state"]):
        installation.force_delete(cluster, obj)


@each_of(FIXTURES)
@pytest.mark.exclusive
def test_what_an_earlier_release_stored_is_taken_up_as_it_is(cluster, stored):
    names = ("plain", "elaborate", "upgrading", "rolled-back")
    plain, elaborate, upgrading, rolled_back = operands = [Operand(cluster, name, NAMESPACE) for name in names]
    eventually(lambda: all([pod["status"]["phase"] for pod in each.pods()] == ["Running"] * 2 for each in operands))
    pods = [each.pod_uids() for each in operands]
    secrets = [each.object("Secret")["data"] for each in operands]
    for each in operands:  # so that only the new operator's word counts
        cluster.patch("Operand", each.name, NAMESPACE, {"status": {"observedGeneration": -1}}, subresource="status")
    # That release had no limits, so what it runs may be past them.
    limits = dict.fromkeys(("outlast.dev/max-operands", "outlast.dev/max-spec-bytes"), "1")
    cluster.patch("Namespace", NAMESPACE, None, {"metadata": {"annotations": limits}})
    newcomer = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "spec": plain.get()["spec"]}
    cluster.create(newcomer | {"metadata": {"name": "newcomer", "namespace": NAMESPACE}})

    cluster.delete(*LEASE)
    operator = Operator(cluster).start()
    Operand(cluster, "newcomer", NAMESPACE).wait("Ready", "False", "LimitExceeded")
    Operand(cluster, "newcomer", NAMESPACE).delete(wait=True)
    plain.wait()
    elaborate.wait("Migrated")
    elaborate.wait()
    upgrading.wait("Ready", "False", "Progressing")
    rolled_back.wait("Ready", "False", "RolledBack", "3.0.0")
    assert [each.installed_version() for each in operands] == ["1.0.0"] * 4
    assert operator.metrics()["outlast_renders_total"] == 0
    assert {write.resource for write in operator.writes(NAMESPACE)} <= {"operands", "events"}
    assert [each.pod_uids() for each in operands] == pods

    # The records alone suffice to repair and to roll back.
    templates = [obj for obj in stored["resources"] if obj["kind"] == "OperandTemplate"]
    for template in templates:
        Template(cluster, template["metadata"]["name"]).delete()
    plain.wait("Resolved", "False")
    for each in operands:
        cluster.delete("Secret", each.name, NAMESPACE)
    cluster.delete("Deployment", "elaborate", NAMESPACE)
    eventually(lambda: [each.object("Secret")["data"] for each in operands] == secrets)
    eventually(lambda: not installation.is_terminating(live := elaborate.object("Deployment")) and live)
    assert [each.pod_uids() for each in operands] == pods
    upgrading.patch(timeout="1s")
    eventually(lambda: [pod["spec"]["containers"][0]["image"] for pod in upgrading.pods()] == ["app"] * 2)

    # The archive brings the template back.
    plain.patch(deletionPolicy="Orphan")
    eventually(lambda: plain.status()["observedGeneration"] == 2)
    plain.delete(wait=True)
    cluster.outlast("restore", "plain", "-n", NAMESPACE)
    assert Template(cluster, f"{PACKAGE}-1.0.0").get()["spec"] == templates[0]["spec"]
    plain.wait()
    assert (plain.pod_uids(), plain.object("Secret")["data"]) == (pods[0], secrets[0])
    assert not [write for write in operator.writes(NAMESPACE) if write.resource == "jobs"]

    elaborate.delete(wait=True)
    assert not any(elaborate.objects(kind) for kind in ("Deployment", "Secret", "Service", "ServiceAccount"))


@each_of(ROLLOUTS)
@pytest.mark.exclusive
def test_a_rollout_that_an_earlier_release_began_is_finished_and_nothing_else_restarts(cluster, stored):
    done, moving, *waiting, pinned = operands = [Operand(cluster, name, ROLLOUT) for name in ROLLOUT_OPERANDS]
    release = Template(cluster, f"{ROLLOUT}-1.1.0")

    def is_available(operand):
        return operand.object("Deployment")["status"].get("availableReplicas") == 1

    def moved():
        return [each for each in operands if image_of(each) == "slow"]

    def counts():
        return [release.status().get(count, 0) for count in ("updated", "updating", "waiting", "failed")]

    eventually(lambda: cluster.release_pods(ROLLOUT, f"app={done.name}") or is_available(done))
    eventually(lambda: moving.pods() and all(map(is_available, (*waiting, pinned))))
    pods = {each: each.pod_uids() for each in operands}
    passwords = [secret_value(each, "password") for each in operands]

    cluster.delete(*LEASE)
    operator = Operator(cluster).start()
    for each in operands:
        each.next_pass()
    assert all(each.matching("UpgradePending", True, "AwaitingRollout") for each in waiting)
    assert (moved(), counts()) == ([done, moving], [1, 1, 2, 0])
    assert {write.resource for write in operator.writes(ROLLOUT)} <= {"operands", "events"}
    assert {each: each.pod_uids() for each in operands} == pods

    for place, each in enumerate((moving, *waiting), start=2):
        eventually(lambda each=each: each in moved())
        operands[place].next_pass()
        assert moved() == operands[:place]  # still one at a time
        eventually(lambda each=each: cluster.release_pods(ROLLOUT, f"app={each.name}") or runs(each, "1.1.0"))
    eventually(lambda: counts() == [4, 0, 0, 0])

    assert all(each.settled_pod_uids() == pods[each] for each in (done, moving, pinned))
    assert runs(pinned, "1.0.0")
    changed = [
        write.name for write in operator.writes(ROLLOUT) if write.resource == "deployments" and not write.dry_run
    ]
    # An update may take two writes, since an image with no tag has another default pull policy. Pods roll only once.
    assert list(dict.fromkeys(changed)) == [each.name for each in waiting]
    assert [len(cluster.list("ReplicaSet", ROLLOUT, f"app={each.name}")) for each in waiting] == [2, 2]
    assert [secret_value(each, "password") for each in operands] == passwords
