"""What an operand depends on but does not own. These read live; the operator answers the same from its caches."""

from collections.abc import Mapping

from outlast.api import labels
from outlast.api.objects import Key, Obj, Ref, annotation, group_of, label
from outlast.decisions.handover import has_let_go
from outlast.kube.client import Api
from outlast.kube.resources import AUTOSCALERS, BUDGETS, CONFIG_MAPS, SECRETS

CONFIG = {"Secret": SECRETS, "ConfigMap": CONFIG_MAPS}


def scale_target(autoscaler: Obj) -> Ref:
    target = autoscaler["spec"]["scaleTargetRef"]
    group = group_of(target.get("apiVersion", ""))
    return Ref(group, target["kind"], autoscaler["metadata"]["namespace"], target["name"])


def is_added(obj: Obj) -> bool:
    return annotation(obj, labels.ADDED) == "true"


class Surroundings:
    def __init__(self, api: Api, neighbours: Mapping[Key, Obj] | None = None) -> None:
        """`neighbours` are the Operands of the namespace, where they are known."""
        self._api = api
        self._neighbours = neighbours

    def has_let_go(self, owner: Key, live: Obj) -> bool:
        """Whether this Operand of the same namespace has gone, or no longer uses the object."""
        return self._neighbours is not None and has_let_go(self._neighbours.get(owner), live)

    async def config(self, ref: Ref) -> Obj | None:
        """A Secret or ConfigMap, only if its owner has labelled it for outlast to read."""
        found = await self._api.get(CONFIG[ref.kind], ref.namespace, ref.name)
        return found if found and label(found, labels.WATCH) == "true" else None

    def is_offered(self, live: Obj) -> bool:
        """Whether to treat an object as annotated with outlast.dev/adoptable-by. Only a preview does so."""
        return False

    async def is_autoscaled(self, ref: Ref) -> bool:
        return any(scale_target(autoscaler) == ref for autoscaler in await self._api.list(AUTOSCALERS, ref.namespace))

    async def budgets(self, namespace: str) -> list[Obj]:
        """The disruption budgets that hardening did not add."""
        return [budget for budget in await self._api.list(BUDGETS, namespace) if not is_added(budget)]
