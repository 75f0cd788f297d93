"""Handles on outlast's resources. Every method reads the cluster afresh."""

import textwrap
import time
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from testkit.clusters.client import Object
from testkit.clusters.cluster import Cluster
from testkit.harness.waiting import TIMEOUT, eventually

API_VERSION = "outlast.dev/v1alpha1"


@dataclass(frozen=True)
class Handle:
    kind: ClassVar[str]
    cluster: Cluster
    name: str
    namespace: str | None = None

    @classmethod
    def create(cls, cluster: Cluster, metadata: Object, spec: Object) -> Self:
        cluster.create({"apiVersion": API_VERSION, "kind": cls.kind, "metadata": metadata, "spec": spec})
        return cls(cluster, metadata["name"], metadata.get("namespace"))

    def __repr__(self) -> str:
        return f"{self.kind} {self.namespace + '/' if self.namespace else ''}{self.name}"

    def get(self) -> Any:
        return self.cluster.get(self.kind, self.name, self.namespace)

    def is_gone(self) -> bool:
        return self.get() is None

    def status(self) -> Object:
        return dict((self.get() or {}).get("status", {}))

    def condition(self, type: str) -> Any:
        """The condition as stored, or None."""
        return _condition(self.status(), type)

    def matching(
        self, type: str, status: str | bool | None = "True", reason: str | None = None, message: str = ""
    ) -> Any:
        """The condition, if the status answers the latest spec and request and the condition is as described."""
        current = self.get() or {}
        metadata, reported = current.get("metadata", {}), current.get("status", {})
        condition = _condition(reported, type)
        if condition is None or reported.get("observedGeneration") != metadata["generation"]:
            return None
        requested = metadata.get("annotations", {}).get("outlast.dev/requested-at")
        matches = (
            requested in (None, reported.get("lastHandledReconcileAt"))
            and (status is None or str(status) == condition["status"])
            and reason in (None, condition["reason"])
            and message in condition.get("message", "")
        )
        return condition if matches else None

    def is_ready(self) -> bool:
        return self.matching("Ready") is not None

    def wait(
        self,
        type: str = "Ready",
        status: str | bool | None = "True",
        reason: str | None = None,
        message: str = "",
        timeout: float = TIMEOUT,
    ) -> Object:
        __tracebackhide__ = True
        return dict(eventually(lambda: self.matching(type, status, reason, message), timeout))

    def patch(self, spec: Object | None = None, **fields: object) -> None:
        """Merge into the spec; None removes a field."""
        self.cluster.patch(self.kind, self.name, self.namespace, {"spec": {**(spec or {}), **fields}})

    def annotate(self, annotations: Object) -> None:
        self.cluster.patch(self.kind, self.name, self.namespace, {"metadata": {"annotations": annotations}})

    def reconcile(self) -> None:
        """Request a pass and wait until it has been made."""
        __tracebackhide__ = True
        token = str(time.time_ns())
        self.annotate({"outlast.dev/requested-at": token})
        eventually(lambda: self.status().get("lastHandledReconcileAt") == token)

    def delete(self, wait: bool = False, timeout: float = TIMEOUT) -> None:
        __tracebackhide__ = True
        self.cluster.delete(self.kind, self.name, self.namespace)
        if wait:
            eventually(self.is_gone, timeout)

    def describe(self) -> str:
        if (current := self.get()) is None:
            return f"{self!r} does not exist"
        status = current.get("status", {})
        facts = {key: value for key, value in status.items() if key not in ("conditions", "objects")}
        lines = [
            f"{c['type']}={c['status']} {c['reason']}: {c.get('message', '')}" for c in status.get("conditions", [])
        ]
        return "\n  ".join([f"{self!r}, generation {current['metadata']['generation']}: {facts}", *lines])


class Operand(Handle):
    kind = "Operand"

    @property
    def selector(self) -> str:
        return f"outlast.dev/operand={self.name},outlast.dev/namespace={self.namespace}"

    def installed_version(self) -> str | None:
        return self.status().get("installedVersion")

    def next_pass(self) -> None:
        """Wait until a whole pass has been made, without asking for anything as `reconcile` does.

        Call it before looking for what must not have happened. It makes the status stale, which a pass puts right.
        It does so twice, since the first answer may come from a pass that had already begun.
        """
        __tracebackhide__ = True
        for _ in range(2):
            stale = {"status": {"observedGeneration": -1}}
            self.cluster.patch(self.kind, self.name, self.namespace, stale, subresource="status")
            eventually(lambda: self.status()["observedGeneration"] > 0)

    def settled_pod_uids(self) -> set[str]:
        """Its pods, once a pass has been made and any rollout that the pass began has finished."""
        __tracebackhide__ = True
        self.next_pass()
        self.wait()
        return self.pod_uids()

    def object(self, kind: str, name: str | None = None) -> Any:
        """An object in its namespace, by default of its own name, or None."""
        return self.cluster.get(kind, name or self.name, self.namespace)

    def objects(self, kind: str) -> list[Object]:
        """Those of a kind that carry its labels, in any namespace."""
        return self.cluster.list(kind, labels=self.selector)

    def pods(self) -> list[Object]:
        """The pods that its Deployments, StatefulSets and DaemonSets select, less those that are terminating."""
        pods = {}
        for kind in ("Deployment", "StatefulSet", "DaemonSet"):
            for workload in self.objects(kind):
                labels = ",".join(f"{k}={v}" for k, v in workload["spec"]["selector"].get("matchLabels", {}).items())
                for pod in self.cluster.list("Pod", workload["metadata"]["namespace"], labels):
                    pods[pod["metadata"]["uid"]] = pod
        return [pod for pod in pods.values() if "deletionTimestamp" not in pod["metadata"]]

    def pod_uids(self) -> set[str]:
        """Fails where there are none, so that two results are never equal just by being empty."""
        uids = {pod["metadata"]["uid"] for pod in self.pods()}
        assert uids, f"{self!r} has no pods"
        return uids

    def restarts(self) -> dict[str, int]:
        """Container restarts by pod UID: equal before and after only if no pod was replaced or restarted."""
        pods = self.pods()
        assert pods, f"{self!r} has no pods"
        return {
            pod["metadata"]["uid"]: sum(each["restartCount"] for each in pod["status"].get("containerStatuses", []))
            for pod in pods
        }

    def events(self) -> list[Object]:
        events = self.cluster.list("Event", self.namespace)
        return [
            e for e in events if (e["involvedObject"]["kind"], e["involvedObject"]["name"]) == (self.kind, self.name)
        ]


class Template(Handle):
    kind = "OperandTemplate"

    @classmethod
    def publish(cls, cluster: Cluster, package: str, version: str, manifests: str | None, spec: Object) -> Self:
        text = {} if manifests is None else {"manifests": textwrap.dedent(manifests)}
        name = f"{package}-{version}".replace("+", "-").lower()
        return cls.create(cluster, {"name": name}, {"package": package, "version": version, **text, **spec})

    @property
    def package(self) -> str:
        return str(self.get()["spec"]["package"])

    def release(self, version: str, manifests: str | None = None, **changes: object) -> "Template":
        """Publish another version of the package, the same but for what is given."""
        spec = {key: value for key, value in self.get()["spec"].items() if key != "version"}
        inherited = spec.pop("manifests", None)
        return self.publish(self.cluster, spec.pop("package"), version, manifests or inherited, {**spec, **changes})


class Source(Handle):
    kind = "TemplateSource"


class Policy(Handle):
    kind = "OperandPolicy"


def _condition(status: Object, type: str) -> Object | None:
    return next((condition for condition in status.get("conditions", []) if condition["type"] == type), None)
