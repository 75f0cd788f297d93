"""What any release has stored, every later one opens and acts on, without changing a pod. See capture.py."""

import json
import re
from pathlib import Path

import pytest

from outlast.api.record import FORMAT
from testkit.harness import installation
from testkit.harness.handles import Operand, Template
from testkit.harness.installation import STATE_NAMESPACE
from testkit.harness.operator import LEASE, Operator
from testkit.harness.waiting import eventually
from tests.cluster.formats.capture import NAMESPACE, PACKAGE

FIXTURES = sorted(Path(__file__).with_name("stored").glob("*.json"))


def test_the_present_format_has_a_fixture_with_each_sort_of_state():
    state = [secret["metadata"] for path in FIXTURES for secret in json.loads(path.read_text())["state"]]
    heads = [each for each in state if each.get("annotations", {}).get("outlast.dev/format") == str(FORMAT)]
    sorts = {(each["labels"]["outlast.dev/state"], "outlast.dev/parts" in each["annotations"]) for each in heads}
    assert sorts >= {("record", False), ("record", True), ("template", False)}


@pytest.fixture(params=FIXTURES, ids=lambda path: path.stem)
def stored(request, cluster):
    """The cluster as the earlier release left it, with no operator."""
    stored = json.loads(request.param.read_text())
    installation.grant_access(cluster)
    eventually(lambda: cluster.get("Namespace", NAMESPACE) is None, 60)
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n}} for n in (NAMESPACE, STATE_NAMESPACE)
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
    cluster.delete("Namespace", NAMESPACE)
    for obj in (*stored["resources"], *stored["state"]):
        installation.force_delete(cluster, obj)


@pytest.mark.exclusive
def test_what_an_earlier_release_stored_is_taken_up_as_it_is(cluster, stored):
    names = ("plain", "elaborate", "upgrading", "rolled-back")
    plain, elaborate, upgrading, rolled_back = operands = [Operand(cluster, name, NAMESPACE) for name in names]
    eventually(lambda: all([pod["status"]["phase"] for pod in each.pods()] == ["Running"] * 2 for each in operands))
    pods = [each.pod_uids() for each in operands]
    secrets = [each.object("Secret")["data"] for each in operands]
    for each in operands:  # so that only the new operator's word counts
        cluster.patch("Operand", each.name, NAMESPACE, {"status": {"observedGeneration": -1}}, subresource="status")

    cluster.delete(*LEASE)
    operator = Operator(cluster).start()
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
