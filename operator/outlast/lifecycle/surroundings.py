"""What an operand depends on but does not own. These read live; the operator answers the same from its caches."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from typing import Self

from outlast.api import labels
from outlast.api.errors import InvalidValues
from outlast.api.objects import Key, Obj, Ref, annotation, dig, group_of, label
from outlast.api.operand import ValueSource
from outlast.decisions import outputs
from outlast.decisions.adoption.writers import Rights, rights_of
from outlast.decisions.handover import has_let_go
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import (
    AUTOSCALERS,
    BUDGETS,
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    CONFIG_MAPS,
    OPERANDS,
    ROLE_BINDINGS,
    ROLES,
    SECRETS,
)
from outlast.records.store import Store
from outlast.rendering.request import SourcedValue

CONFIG = {"Secret": SECRETS, "ConfigMap": CONFIG_MAPS}
_RBAC_BYTES = 32 << 20  # of each kind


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
        self._rights: dict[str, Rights] = {}

    def among(self, neighbours: Mapping[Key, Obj]) -> Self:
        """The same, with the Operands of the namespace known."""
        known = copy(self)
        known._neighbours = neighbours
        return known

    def has_let_go(self, owner: Key, live: Obj) -> bool:
        """Whether this Operand of the same namespace has gone, or no longer uses the object."""
        return self._neighbours is not None and has_let_go(self._neighbours.get(owner), live)

    async def config(self, ref: Ref) -> Obj | None:
        """A Secret or ConfigMap, only if its owner has labelled it for outlast to read."""
        found = await self._api.get(CONFIG[ref.kind], ref.namespace, ref.name)
        return found if found and label(found, labels.WATCH) == "true" else None

    async def rights(self, namespace: str) -> Rights:
        """What RBAC lets each subject do in a namespace. Even the operator reads this live, as it seldom needs it."""
        if namespace not in self._rights:
            listed = partial(self._api.list, most=_RBAC_BYTES)
            bindings = await listed(ROLE_BINDINGS, namespace) + await listed(CLUSTER_ROLE_BINDINGS)
            roles = await listed(ROLES, namespace) + await listed(CLUSTER_ROLES)
            self._rights[namespace] = rights_of(namespace, bindings, roles)
        return self._rights[namespace]

    def is_offered(self, live: Obj) -> bool:
        """Whether to treat an object as annotated with outlast.dev/adoptable-by. Only a preview does so."""
        return False

    async def output(self, namespace: str, source: ValueSource) -> SourcedValue:
        """Another Operand's output. A caller who may not read records gets only those that its status shows."""
        producer = await self._api.get(OPERANDS, namespace, source.name)
        try:
            record = await (await Store(self._api).slot(Key(namespace, source.name))).load()
        except ApiError as error:
            if error.code != 403:
                raise
            if (text := dig(producer, "status", "outputs", source.key)) is not None:
                return SourcedValue(source.path, text, secret=False)
            if producer:
                raise InvalidValues(
                    f"valuesFrom: the status of Operand {source.name} shows no output {source.key}; "
                    f"a sensitive one takes the right to read Secrets in {labels.STATE_NAMESPACE}"
                ) from None
            record = None
        return outputs.take(source, producer, record)

    async def is_autoscaled(self, ref: Ref) -> bool:
        return any(scale_target(autoscaler) == ref for autoscaler in await self._api.list(AUTOSCALERS, ref.namespace))

    async def budgets_near(self, namespace: str, pods: Callable[[], list[dict[str, str]]]) -> list[Obj]:
        """At least those of `budgets` that select a pod with one of these sets of labels."""
        return await self.budgets(namespace)

    async def budgets(self, namespace: str) -> list[Obj]:
        """The disruption budgets that hardening did not add."""
        return [budget for budget in await self._api.list(BUDGETS, namespace) if not is_added(budget)]
