"""What an operand depends on but does not own. These read live; the operator answers the same from its caches."""

from outlast.api import labels
from outlast.api.objects import Obj, Ref, annotation, group_of, label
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
    def __init__(self, api: Api) -> None:
        self._api = api

    async def config(self, ref: Ref) -> Obj | None:
        """A Secret or ConfigMap, only if its owner has labelled it for outlast to read."""
        found = await self._api.get(CONFIG[ref.kind], ref.namespace, ref.name)
        return found if found and label(found, labels.WATCH) == "true" else None

    async def is_autoscaled(self, ref: Ref) -> bool:
        return any(scale_target(autoscaler) == ref for autoscaler in await self._api.list(AUTOSCALERS, ref.namespace))

    async def budgets(self, namespace: str) -> list[Obj]:
        """The disruption budgets that hardening did not add."""
        return [budget for budget in await self._api.list(BUDGETS, namespace) if not is_added(budget)]
