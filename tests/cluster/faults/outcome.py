"""What the operator has made of one Operand in each of some namespaces, equal where they fared alike."""

import base64
import hashlib
import json
import zlib
from collections import Counter
from dataclasses import dataclass

from testkit.clusters.client import Object
from testkit.harness.installation import STATE_NAMESPACE, is_terminating
from testkit.harness.operator import Operator

KINDS = ("Secret", "ConfigMap", "ServiceAccount", "ClusterRole", "Service", "Deployment", "Job", "PodDisruptionBudget")
# These follow from the namespace's name, a random password or the server's choice.
_INCIDENTAL = (
    *("outlast.dev/digest", "outlast.dev/config-checksum", "outlast.dev/generated", "outlast.dev/hook-run"),
    *("deployment.kubernetes.io/revision", "clusterIP", "clusterIPs", "password"),
    *("controller-uid", "batch.kubernetes.io/controller-uid"),
    *("uid", "resourceVersion", "creationTimestamp", "managedFields", "generation", "status"),
)


def record_name(namespace: str) -> str:
    return f"record.{namespace}.app"


def family(namespace: str) -> str:
    """What the parts of its record are named after."""
    return hashlib.sha256(record_name(namespace).encode()).hexdigest()[:24]


@dataclass
class Outcome:
    facts: Object
    pods: set[str]
    passwords: set[str]  # in its Secret and in its record


class Observer:
    """Reads each kind once for all namespaces. What was made and replaced counts from the last `mark`."""

    def __init__(self, operator: Operator, namespaces: list[str]) -> None:
        self._cluster = operator.cluster
        self._audit = Operator(operator.cluster)
        self._namespaces = namespaces
        self._pods: dict[str, set[str]] = {}

    def mark(self) -> None:
        self._audit.mark()
        self._pods = {namespace: outcome.pods for namespace, outcome in self.outcomes().items()}

    def outcomes(self) -> dict[str, Outcome]:
        cluster = self._cluster
        owned = f"outlast.dev/namespace in ({','.join(self._namespaces)})"
        objects = [obj for kind in KINDS for obj in cluster.list(kind, labels=owned)]
        pods = [pod for pod in cluster.list("Pod", labels="app=app") if not is_terminating(pod)]
        operands = {operand["metadata"]["namespace"]: operand for operand in cluster.list("Operand")}
        state = {secret["metadata"]["name"]: secret for secret in cluster.list("Secret", STATE_NAMESPACE)}
        made = [write for write in self._audit.writes() if write.code == 201 and not write.dry_run]
        outcomes = {}
        for namespace in self._namespaces:
            own = [obj for obj in objects if obj["metadata"]["labels"]["outlast.dev/namespace"] == namespace]
            running = {p["metadata"]["uid"]: p for p in pods if p["metadata"]["namespace"] == namespace}
            record = _record(state, namespace)
            before = self._pods.get(namespace, ())
            facts = {
                **{f"{obj['kind']} {obj['metadata']['name']}": _plain(obj) for obj in own},
                "operand": _reported(operands.get(namespace)),
                "record": record and _recorded(record),
                "parts": sum(family(namespace) in name for name in state),
                "pods": sorted([pod["spec"]["containers"][0]["image"], uid in before] for uid, pod in running.items()),
                "made": Counter(w.resource for w in made if w.namespace == namespace and w.resource != "events"),
            }
            passwords = {base64.b64decode(o["data"]["password"]).decode() for o in own if o["kind"] == "Secret"}
            passwords |= set((record or {}).get("generated", {}).values())
            alike = json.loads(json.dumps(facts).replace(namespace, "NAMESPACE"))
            outcomes[namespace] = Outcome(alike, set(running), passwords)
        return outcomes


def differences(actual: Object, expected: Object) -> Object:
    """Empty where they are equal."""
    return {
        key: {"is": actual.get(key), "should be": expected.get(key)}
        for key in actual.keys() | expected.keys()
        if actual.get(key) != expected.get(key)
    }


def _plain(value):
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items() if key not in _INCIDENTAL}
    return [_plain(inner) for inner in value] if isinstance(value, list) else value


def _reported(operand: Object | None) -> Object | None:
    if operand is None:
        return None
    status = operand.get("status", {})
    return {
        "finalizers": operand["metadata"].get("finalizers"),
        "current": status.get("observedGeneration") == operand["metadata"]["generation"],
        "installed": status.get("installedVersion"),
        "conditions": {each["type"]: f"{each['status']} {each['reason']}" for each in status.get("conditions", ())},
        "history": [f"{each['revision']} {each['version']} {each['outcome']}" for each in status.get("history", ())],
        "objects": [f"{each['kind']} {each['name']}" for each in status.get("objects", ())],
    }


def _record(state: dict[str, Object], namespace: str) -> Object | None:
    if (head := state.get(record_name(namespace))) is None:
        return None
    parts = [state[name] for name in head["metadata"]["annotations"].get("outlast.dev/parts", "").split(",") if name]
    return json.loads(zlib.decompress(b"".join(base64.b64decode(each["data"]["data"]) for each in (head, *parts))))


def _recorded(record: Object) -> Object:
    current = record.get("current", {})
    return {
        "inventory": record.get("inventory"),
        "current": [current.get("version"), current.get("settled")],
        "unfinished": [field for field in ("previous", "carried", "restarts", "hook_run") if record.get(field)],
    }
