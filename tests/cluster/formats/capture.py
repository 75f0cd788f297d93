"""Writes what an operator stores to a new file in stored/: `python -m tests.cluster.formats.capture PATH`.

Run it when a stored format gains something. A fixture that has been released is never changed or removed. A file named
rollout-*.json gets a paced rollout in progress, and any other an Operand in each state. To capture an earlier release,
add the path of a Python that has it installed.
"""

import base64
import json
import sys
import zlib
from pathlib import Path

from testkit.clusters.client import Object
from testkit.clusters.control_plane import ControlPlane
from testkit.clusters.workspace import OwnedWorkspace
from testkit.harness.handles import Operand, Source, Template
from testkit.harness.installation import STATE_NAMESPACE
from testkit.harness.looking import image_of, runs
from testkit.harness.operator import Operator
from testkit.harness.waiting import eventually
from testkit.sample import PASSWORD, READS_CONFIG, config, workload

NAMESPACE = PACKAGE = "stored-format"
ROLLOUT = "stored-rollout"  # a namespace and a package
ROLLOUT_OPERANDS = {"a-done": "*", "b-moving": "*", "c-waiting": "*", "d-waiting": "*", "pinned": "1.0.0"}
NEVER = "999999h"  # a timeout that has not passed when the capture is read, years later
# Readers do not mind the size of a part, and one of the real size would be a megabyte of noise in the repository.
SMALL_PARTS = "from outlast.records import blobs; blobs._PART_BYTES = 1800; from outlast.cli.main import main; main()"
PARAMETERS = {"type": "object", "properties": {name: {"type": "string", "default": ""} for name in ("note", "key")}}
MANIFESTS = """
apiVersion: v1
kind: Secret
metadata: {name: "{{ operand.name }}"}
stringData: {password: "{{ secret('password', 24) }}", key: "{{ values.key }}"}
---
apiVersion: v1
kind: Service
metadata: {name: "{{ operand.name }}"}
spec: {selector: {app: "{{ operand.name }}"}, ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ operand.name }}"}
spec:
  replicas: 2
  selector: {matchLabels: {app: "{{ operand.name }}"}}
  template:
    metadata: {labels: {app: "{{ operand.name }}"}}
    spec:
      containers:
      - name: main
        image: IMAGE
        env: [{name: NOTE, value: "{{ values.note }}"}]
        envFrom: [{secretRef: {name: "{{ operand.name }}"}}, {configMapRef: {name: settings}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: "{{ operand.name }}-migrate"}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: migrate}]}}}
"""
SETTINGS = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "settings", "namespace": NAMESPACE, "labels": {"outlast.dev/watch": "true"}},
    "data": {"key": "from a ConfigMap"},
}
EVERY_FIELD = {
    "approvedVersions": ["1.0.0"],
    "values": {"note": "héllo"},
    "valuesFrom": [{"kind": "ConfigMap", "name": "settings", "key": "key", "path": "key"}],
    "patches": [
        {
            "target": {"kind": "Deployment"},
            "patch": [{"op": "add", "path": "/spec/template/spec/tolerations", "value": [{"operator": "Exists"}]}],
        }
    ],
    "dependsOn": [{"name": "plain"}],
    "drift": {"mode": "Repair", "ignore": [{"kind": "Deployment", "paths": ["/spec/replicas"]}]},
    "availability": {"preStopSleep": 3},
    "conditionRules": [{"condition": "Migrated", "target": {"kind": "Job"}, "type": "CEL", "celExpressions": ["true"]}],
}


def bring_about(cluster: ControlPlane) -> None:
    cluster.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}, SETTINGS])
    for version, image in (("1.0.0", "app"), ("2.0.0", "slow"), ("3.0.0", "crash")):
        Template.publish(cluster, PACKAGE, version, MANIFESTS.replace("IMAGE", image), {"parameters": PARAMETERS})
    source = {"package": "stored-source", "url": "oci://registry.invalid/stored", "version": ">=1", "suspend": True}
    Source.create(cluster, {"name": "stored-source"}, source)
    operands = {
        name: Operand.create(
            cluster, {"name": name, "namespace": NAMESPACE}, {"package": PACKAGE, "version": "1.0.0", **spec}
        )
        for name, spec in (("plain", {}), ("elaborate", EVERY_FIELD), ("upgrading", {}), ("rolled-back", {}))
    }
    for operand in operands.values():
        operand.wait()
    operands["upgrading"].patch(version="2.0.0", timeout=NEVER)
    operands["rolled-back"].patch(version="3.0.0", timeout="2s")
    operands["upgrading"].wait("Healthy", "False")
    operands["rolled-back"].wait("Ready", "False", "RolledBack")
    eventually(lambda: operands["rolled-back"].status()["history"][0]["outcome"] == "Healthy")


def stop_in_mid_rollout(cluster: ControlPlane) -> None:
    """Of four Operands that follow releases one at a time, one has moved, one is moving and two wait."""
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ROLLOUT}})
    rest = PASSWORD + config()

    def manifests(image: str) -> str:
        return workload(image=image, replicas=1, container=READS_CONFIG) + rest

    first = Template.publish(cluster, ROLLOUT, "1.0.0", manifests("app:1"), {})
    done, moving, *_ = operands = [
        Operand.create(
            cluster, {"name": name, "namespace": ROLLOUT}, {"package": ROLLOUT, "version": version, "timeout": NEVER}
        )
        for name, version in ROLLOUT_OPERANDS.items()
    ]
    for operand in operands:
        operand.wait()
    second = first.release("1.1.0", manifests("slow"), rollout={"maxConcurrent": 1, "timeout": NEVER})
    eventually(lambda: cluster.release_pods(ROLLOUT, f"app={done.name}") or runs(done, "1.1.0"))
    eventually(lambda: image_of(moving) == "slow")
    eventually(lambda: [second.status()[count] for count in ("updated", "updating", "waiting")] == [1, 1, 2])


def portable(obj: Object) -> Object:
    kept = ("name", "namespace", "labels", "annotations", "finalizers")
    return {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if key in kept}}


def applied(state: list[Object]) -> list[Object]:
    """What the operator applied, less the Jobs, which have finished and been cleaned away."""
    data = {secret["metadata"]["name"]: base64.b64decode(secret["data"]["data"]) for secret in state}
    objects = []
    for head in (secret["metadata"] for secret in state if secret["metadata"]["name"].startswith("record.")):
        names = [head["name"], *filter(None, head["annotations"].get("outlast.dev/parts", "").split(","))]
        objects += json.loads(zlib.decompress(b"".join(data[name] for name in names)))["current"]["objects"]
    return [obj for obj in objects if obj["kind"] != "Job"]


def main(path: Path, python: str = sys.executable) -> None:
    is_rollout = path.name.startswith("rollout-")
    with OwnedWorkspace() as workspace:
        cluster = ControlPlane(workspace)
        cluster.start()
        operator = (
            Operator(cluster)
            .install()
            .start(program=(python, *(("-m", "outlast") if is_rollout else ("-c", SMALL_PARTS))))
        )
        (stop_in_mid_rollout if is_rollout else bring_about)(cluster)
        operator.settle(quiet=2)
        operator.stop()
        state = cluster.list("Secret", STATE_NAMESPACE)
        resources = [obj for kind in ("OperandTemplate", "TemplateSource", "Operand") for obj in cluster.list(kind)]
        stored = {
            "resources": [portable(obj) for obj in resources if obj["spec"]["package"].startswith("stored-")],
            "state": [portable(secret) for secret in state],
            "applied": applied(state),
            "others": [] if is_rollout else [SETTINGS],
        }
    # An object to a line: it is for machines, and indented it would run to thousands.
    lists = (f'"{name}": [\n' + ",\n".join(map(json.dumps, objects)) + "\n]" for name, objects in stored.items())
    path.write_text("{\n" + ",\n".join(lists) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
