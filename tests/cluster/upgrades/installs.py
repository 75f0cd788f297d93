"""One change of the catalogue in one namespace: moving it between versions, and reading what is then there."""

import json
import re
from dataclasses import dataclass

from testkit.harness.handles import Operand
from testkit.harness.waiting import eventually
from tests.cluster.upgrades.catalogue import Change

BEFORE, AFTER = "1.0.0", "2.0.0"
PATIENCE = 90  # many changes are under way at once
WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")

# What differs between any two installs.
_BOOKKEEPING = re.compile(r"outlast\.dev/(digest|adopted)|deployment\.kub|deprecated\.daemonset|pv\.kub|volume\.")
_GENERATED = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b10\.96\.\d+\.\d+")


def manifests(change, version):
    found = change.before if version == BEFORE else change.after
    return found if isinstance(found, list) else [found]


def documents(objects, name, namespace="", token="", ports=(0, 0)):
    """The manifests as YAML documents, with their placeholders filled in."""
    text = "".join(f"---\n{json.dumps(each)}\n" for each in objects)
    words = {"NAME": name, "SPACE": namespace, "TOKEN": token, '"PORT1"': ports[0], '"PORT2"': ports[1]}
    return re.sub("|".join(words), lambda match: str(words[match[0]]), text)


def parsed(text):
    return [json.loads(document) for document in text.split("---\n")[1:]]


@dataclass
class Install:
    cluster: object
    change: Change
    namespace: str
    token: str
    ports: tuple

    @property
    def operand(self):
        return Operand(self.cluster, self.change.name, self.namespace)

    def plain(self, version):
        return documents(manifests(self.change, version), self.change.name, self.namespace, self.token, self.ports)

    def create(self, version, **spec):
        spec |= {
            "package": f"{self.change.name}-{self.token}",
            "version": version,
            "values": {"port1": self.ports[0], "port2": self.ports[1]},
            # An adopted workload gets these only with its next rollout, so it would differ from a fresh one.
            "availability": {"spread": False, "preStopSleep": 0},
        }
        Operand.create(self.cluster, {"name": self.change.name, "namespace": self.namespace}, spec)

    def outcome(self, version):
        """The message of a refusal, or None once the version is Ready."""

        def decided():
            current = self.operand.get()
            status = current["status"]
            ready = next(each for each in status["conditions"] if each["type"] == "Ready")
            assert status["observedGeneration"] == current["metadata"]["generation"]
            arrived = ready["status"] == "True" and status["installedVersion"] == version
            assert arrived or ready["reason"] in ("ApplyFailed", "RolledBack"), ready["message"]
            return ready

        ready = eventually(decided, PATIENCE)
        return None if ready["status"] == "True" else ready["message"]

    def objects(self):
        """The objects of the kinds that the change has, by kind and name, whoever installed them."""
        found = {}
        for wanted in parsed(self.plain(BEFORE) + self.plain(AFTER)):
            group, name = wanted["apiVersion"].rpartition("/")[0], wanted["metadata"]["name"]
            key = f"{wanted['kind']} {name.replace(self.namespace, 'SPACE')}"
            if key not in found:
                found[key] = self.cluster.get(f"{wanted['kind']}.{group}".rstrip("."), name, self.namespace)
        return {key: live for key, live in found.items() if live}

    def pods(self):
        if not any(each["kind"] in WORKLOADS for each in manifests(self.change, BEFORE)):
            return []
        pods = self.cluster.list("Pod", self.namespace, f"app={self.change.name}")
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def state(self):
        """All that two installs of the same manifests have in common, as a map from each field to its value."""
        state = {key: self._comparable(live) for key, live in self.objects().items()}
        state["pods"] = sorted(map(_essentials, self.pods()), key=str)
        text = _GENERATED.sub("generated", json.dumps(state)).replace(self.namespace, "SPACE")
        return dict(_flattened(json.loads(text), ""))

    def _comparable(self, live):
        metadata = live["metadata"]
        annotations = {k: v for k, v in metadata.get("annotations", {}).items() if not _BOOKKEEPING.match(k)}
        if live["kind"] == "Job":  # an adopted one stays as it is, or it would have to run again
            annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
        spec = live.get("spec", {})
        for holder in (spec, *spec.get("ports", ())) if live["kind"] == "Service" else ():
            for field in {"nodePort", "healthCheckNodePort"} & holder.keys():
                holder[field] = f"PORT{self.ports.index(holder[field]) + 1}" if holder[field] in self.ports else "any"
        body = {name: value for name, value in live.items() if name not in ("apiVersion", "status")}
        return {**body, "metadata": {"labels": metadata.get("labels"), "annotations": annotations}}


def _essentials(pod):
    spec = pod["spec"]
    return {
        "account": spec["serviceAccountName"],
        "subdomain": spec.get("subdomain"),
        "containers": [(each["name"], each["image"], each["imagePullPolicy"]) for each in spec["containers"]],
        "volumes": sorted(each["name"] for each in spec.get("volumes", ()) if "projected" not in each),
    }


def _flattened(value, path):
    if not (value and isinstance(value, dict | list)):
        yield path, value
        return
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _flattened(item, f"{path}/{step}")
