"""The condition Independent: whether an uninstall would take something that an operand needs."""

from collections import Counter
from collections.abc import Container, Iterator

from outlast.api.conditions import Condition
from outlast.api.errors import OutlastError
from outlast.api.labels import GROUP
from outlast.api.objects import BINDINGS, POD, Key, Obj, Ref, group_kind, label, pod_template, ref_of
from outlast.controllers.caches import for_notes
from outlast.controllers.interests import Interests
from outlast.controllers.stubs import of_object
from outlast.installers.access import DEFAULT_NAMESPACE, RBAC, SELECTOR
from outlast.kube import resources
from outlast.kube.client import Api
from outlast.kube.informer import Informer
from outlast.kube.shelf import Bounds
from outlast.rendering.hardening.checksums import config_used

TYPE = "Independent"
_KINDS = (
    resources.SERVICE_ACCOUNTS,
    resources.ROLES,
    resources.CLUSTER_ROLES,
    resources.CONFIG_MAPS,
    resources.SECRETS,
)


class Independence:
    """Its watches start with the first check. An Operand is woken when its check may come out differently."""

    def __init__(self, api: Api, operator_namespace: str | None, interests: Interests) -> None:
        self._namespace = operator_namespace or DEFAULT_NAMESPACE
        self._interests = interests
        self._owned: Counter[Ref] = Counter()  # a role may be selected by two watches
        self._started = False
        self._synced = False
        bounds = Bounds(for_notes())  # a tenant can forge the label
        self._informers = [
            Informer(api, kind, self._changed, labels=SELECTOR, metadata_only=True, keep=of_object, bounds=bounds)
            for kind in _KINDS
        ]
        # Each OLM names and labels the operator's roles itself.
        selectors = ["olm.operatorframework.io/owner-kind=ClusterExtension"]
        if operator_namespace:
            selectors.append(f"olm.owner.namespace={operator_namespace}")
        self._informers += [
            Informer(api, resources.CLUSTER_ROLES, self._changed, labels=selector, metadata_only=True, keep=_ours)
            for selector in selectors
        ]

    async def check(self, key: Key, objects: list[Obj]) -> Condition:
        if not self._synced:
            try:
                await self._sync()
            except OutlastError as error:
                return Condition(TYPE, "Unknown", "LookupFailed", str(error))
        for needed in (ref for obj in objects for ref in _needs(obj)):
            self._interests.note(key, (TYPE, needed))
        return judge(key, objects, self._owned, self._namespace)

    def close(self) -> None:
        for informer in self._informers:
            informer.stop()

    async def _sync(self) -> None:
        if not self._started:
            self._started = True
            for informer in self._informers:
                informer.start()
        for informer in self._informers:
            await informer.synced()
        self._synced = True

    def _changed(self, old: Obj | None, new: Obj | None) -> None:
        if (old and new) or (obj := old or new) is None:
            return
        ref = ref_of(obj)
        self._owned[ref] += 1 if new else -1
        if not self._owned[ref]:
            del self._owned[ref]
        self._interests.changed((TYPE, ref))


def _ours(role: Obj) -> Obj | None:
    """OLM v0 has the bundle's name in a label, and OLM v1 starts the role's name with it."""
    return role if (label(role, "olm.owner") or role["metadata"]["name"]).startswith("outlast.") else None


def judge(key: Key, objects: list[Obj], owned: Container[Ref], operator_namespace: str) -> Condition:
    """`owned` is what the operator's installer made."""
    for obj in objects:
        for needed in _needs(obj):
            if needed in owned:
                message = f"{ref_of(obj)} needs {needed}, which goes when outlast is uninstalled"
                return Condition(TYPE, "False", "NeedsInstallerObject", message)
    for ref in (*map(ref_of, objects), Ref(GROUP, "Operand", *key)):
        if ref.namespace == operator_namespace:
            message = f"{ref} is in the operator's namespace, which an uninstall may delete"
            return Condition(TYPE, "False", "InOperatorNamespace", message)
    return Condition(TYPE, "True", message="it needs nothing that an uninstall removes")


def _needs(obj: Obj) -> Iterator[Ref]:
    kind, namespace = group_kind(obj), obj["metadata"].get("namespace", "")
    if kind in BINDINGS and (role := obj.get("roleRef")):
        yield Ref(RBAC, role.get("kind"), namespace if role.get("kind") == "Role" else "", role.get("name"))
    elif (pod := obj if kind == POD else pod_template(obj)) and (spec := pod.get("spec")):
        yield Ref("", "ServiceAccount", namespace, spec.get("serviceAccountName", "default"))
        yield from (Ref("", "Secret", namespace, entry.get("name")) for entry in spec.get("imagePullSecrets", ()))
        yield from sorted(config_used(spec, namespace))
