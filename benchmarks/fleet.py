"""The application that is installed, and Operands of it."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from benchmarks.bare import Key
from outlast.authoring.folder import load_template, template_object
from testkit.clusters.client import Object
from testkit.harness.handles import API_VERSION

APP = Path(__file__).with_name("app")
MANAGED = "outlast.dev/operand"
PER_NAMESPACE = 10
BY_HAND = "example.org/by-hand"  # the image that an edit sets
_SAMPLE = Key("sample-namespace", "sample-name")


def keys(count: int, prefix: str = "app", per_namespace: int = PER_NAMESPACE) -> list[Key]:
    return [Key(f"{prefix}-team-{n // per_namespace}", f"{prefix}-{n}") for n in range(count)]


def namespaces(members: list[Key]) -> list[Object]:
    names = sorted({key.namespace for key in members})
    return [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in names]


def template(**changes: Any) -> Object:
    base = template_object(load_template(APP))
    spec = base["spec"] | changes
    return base | {"metadata": {"name": f"{spec['package']}-{spec['version']}"}, "spec": spec}


def operand(key: Key, **spec: Any) -> Object:
    # The timeout is long so that none can run out while the operator should be at rest.
    spec = {"package": "app", "timeout": "24h", **spec}
    return {"apiVersion": API_VERSION, "kind": "Operand", "metadata": key._asdict(), "spec": spec}


@cache
def _rendered() -> str:
    command = [sys.executable, "-m", "outlast", "render", "-", "--template", APP]
    finished = subprocess.run(
        command, input=json.dumps(operand(_SAMPLE)), stdout=subprocess.PIPE, text=True, check=True
    )
    return json.dumps(list(filter(None, yaml.safe_load_all(finished.stdout))))


def objects(key: Key) -> list[Object]:
    """What the operator applies for this Operand, hardening included, in its order."""
    return json.loads(_rendered().replace(_SAMPLE.namespace, key.namespace).replace(_SAMPLE.name, key.name))


def twins(key: Key) -> list[Object]:
    """The Operand's objects under other labels, so that a running operator does not watch them."""
    return json.loads(json.dumps(objects(key)).replace("outlast.dev/", "example.org/").replace('"outlast"', '"bench"'))


def twin_deployment(key: Key, image: str) -> Object:
    deployment = next(obj for obj in twins(key) if obj["kind"] == "Deployment")
    container(deployment)["image"] = image
    return deployment


def container(deployment: Object) -> Object:
    return deployment["spec"]["template"]["spec"]["containers"][0]


def is_repaired(deployment: Object) -> bool:
    return bool(container(deployment)["image"] != BY_HAND)


def condition(obj: Object, type: str) -> Object:
    return next((each for each in obj.get("status", {}).get("conditions", ()) if each["type"] == type), {})


def is_installed(obj: Object) -> bool:
    return condition(obj, "Installed").get("status") == "True"


def is_ready(obj: Object) -> bool:
    return condition(obj, "Ready").get("status") == "True"


def available(deployment: Object) -> Object:
    """The status that the Deployment controller would write once all is well."""
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 2)
    conditions = [
        {"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"},
        {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
    ]
    return {"status": {"observedGeneration": deployment["metadata"]["generation"], **counts, "conditions": conditions}}
