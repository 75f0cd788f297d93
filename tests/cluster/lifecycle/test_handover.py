"""What one Operand keeps or leaves, and how another takes it."""

import json

from testkit.harness.looking import uid
from testkit.harness.waiting import eventually
from testkit.sample import CLAIM, NAME, PARAMETERS, PASSWORD, SERVICE, config, job, secret, workload

DATA = CLAIM.replace(NAME, "data")
DATABASE = (workload("StatefulSet", replicas=1, spec="serviceName: db") + SERVICE + PASSWORD).replace(NAME, "db") + DATA


def owner(obj):
    return obj["metadata"]["labels"]["outlast.dev/operand"]


def test_a_claim_moves_with_its_password_once_the_first_operand_has_dropped_it(publish, create_operand):
    template = publish(DATA + PASSWORD + config())
    first = create_operand(template, "first", version="*")
    first.wait()
    claim, password = uid(first.object("PersistentVolumeClaim", "data")), first.object("Secret")["data"]
    second = create_operand(publish(DATA + PASSWORD), "second", adopt=True)
    second.wait("Reconciling", True, "OwnershipConflict", "belongs to Operand")
    template.release("2.0.0", config())
    second.wait()
    moved = second.object("PersistentVolumeClaim", "data")
    assert (uid(moved), owner(moved), second.object("Secret")["data"]) == (claim, "second", password)
    first.next_pass()
    assert first.is_ready() and owner(second.object("PersistentVolumeClaim", "data")) == "second"


def test_an_orphan_is_renamed_with_its_pods_and_its_old_teardown_job_never_runs(
    cluster, namespace, publish, create_operand
):
    hook = job("wipe", image="slow", annotations="{outlast.dev/hook: teardown}")
    template = publish(DATABASE + job(image="migrate:1") + hook, parameters=PARAMETERS)
    old = create_operand(template, "old", deletionPolicy="Orphan")
    old.wait()

    def state():
        pods = {uid(pod) for pod in cluster.list("Pod", namespace)}
        return pods, cluster.get("Secret", "db", namespace)["data"], uid(cluster.get("Job", "migrate", namespace))

    before = state()
    old.delete(wait=True)
    renamed = {"apiVersion": "outlast.dev/v1alpha1", "kind": "Operand", "metadata": {"name": "new"}}
    renamed["spec"] = {"package": template.package, "adopt": True}
    shown = cluster.outlast("diff", "-", "-n", namespace, input=json.dumps(renamed), check=False)
    assert f"adopt    PersistentVolumeClaim {namespace}/data" in shown.stdout, shown.stderr
    assert "No pod would restart" in shown.stdout
    new = create_operand(template, "new")
    new.wait("Stalled", True, "OwnershipConflict", f"was left by Operand {namespace}/old; set spec.adopt")
    new.patch(adopt=True)
    new.wait()
    cluster.outlast("remove", "old", "-n", namespace, "--yes", "--timeout=20s")
    new.next_pass()
    assert state() == before and new.is_ready()


def test_what_a_deleted_operand_keeps_is_named_listed_and_can_be_taken_again(
    cluster, namespace, publish, create_operand
):
    template = publish(DATABASE, parameters=PARAMETERS)
    old = create_operand(template, "old")
    old.wait()
    password = old.object("Secret", "db")["data"]
    old.delete(wait=True)
    [kept] = eventually(lambda: [event["message"] for event in old.events() if event["reason"] == "Kept"])
    assert kept.endswith(f"PersistentVolumeClaim {namespace}/data, Secret {namespace}/db")

    def orphans():
        return json.loads(cluster.outlast("list", "--orphans", "-n", namespace, "-o", "json").stdout)["items"]

    [row] = orphans()
    assert (row["name"], row["status"], [each["name"] for each in row["kept"]]) == ("old", "Kept", ["data", "db"])

    later = template.release(
        "2.0.0", DATABASE.replace(PASSWORD.replace(NAME, "db"), secret("password", "token").replace(NAME, "db"))
    )
    again = create_operand(later, "old")
    said = again.wait("Ready", False, "RecordLost", f"{namespace}/data was kept from an earlier Operand")
    assert "lost" not in said["message"]
    again.patch(deletionPolicy="Orphan")
    again.delete(wait=True)

    new = create_operand(template, "new", version="1.0.0", adopt=True)
    new.wait()
    assert new.object("Secret", "db")["data"] == password
