"""OperandPolicies as a command reads them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, condition_of
from outlast.api.record import Record
from outlast.decisions.policies.policy import Policy
from outlast.decisions.policies.view import Policies, PolicyView, view_of
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import NAMESPACES, POLICIES


@dataclass(frozen=True)
class ClusterPolicies:
    present: Mapping[str, Policy] = field(default_factory=dict)
    held: frozenset[str] = frozenset()  # those whose status says that they do not fit, or have halted

    def supposing(self, obj: Obj) -> "ClusterPolicies":
        """As if this OperandPolicy had been applied."""
        policy = Policy.of(obj)
        if policy.problem:
            raise OutlastError(f"OperandPolicy {policy.name}: {policy.problem}")
        return replace(self, present={**self.present, policy.name: policy}, held=self.held - {policy.name})

    async def labels_of(self, api: Api, namespace: str) -> Mapping[str, str]:
        """The labels of a namespace, if any policy selects by them."""
        if not any(policy.needs_labels for policy in self.present.values()):
            return {}
        found = await api.get(NAMESPACES, "", namespace, metadata_only=True)
        return (found["metadata"].get("labels") or {}) if found else {}

    async def once_arrived(self, api: Api, record: Record, shown: Obj) -> PolicyView:
        """The view of an Operand that every change has reached, but for those that are held."""
        shapes = {shape.name: shape for shape in (record.current.policies if record.current else ())}
        policies = Policies(self.present, withheld={name: shapes.get(name) for name in self.held})
        view = view_of(record, shown, policies, await self.labels_of(api, record.namespace))
        has = {shape.name: shape for shape in view.has} | {
            c.name: c.shape for c in view.changes if c.name not in self.held
        }
        return PolicyView(view.copies, tuple(shape for _, shape in sorted(has.items()) if shape), keeps_hours=False)


async def read_policies(api: Api) -> ClusterPolicies:
    """List the policies. With the CRDs or roles of an earlier release none are found, and Operands keep theirs."""
    try:
        found = await api.list(POLICIES)
    except ApiError as error:
        if error.unserved or error.code == 403:
            return ClusterPolicies()
        raise
    held = frozenset(obj["metadata"]["name"] for obj in found if _is_held(obj))
    return ClusterPolicies({obj["metadata"]["name"]: Policy.of(obj) for obj in found}, held)


def _is_held(obj: Obj) -> bool:
    ready = condition_of(obj, "Ready") or {}
    return (ready.get("status"), ready.get("observedGeneration")) == ("False", obj["metadata"]["generation"])
