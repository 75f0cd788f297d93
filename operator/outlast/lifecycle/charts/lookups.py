"""What of the cluster a chart's `lookup` may see."""

from collections.abc import Container

from outlast.api import labels
from outlast.api.errors import RenderFailed
from outlast.api.objects import CONFIG_MAP, SECRET, Obj, Ref, as_shown, group_kind, helm_release_of, label, ref_of
from outlast.api.template import TemplateSpec
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.lifecycle.objects.ownership import is_ours, why_not_adopted
from outlast.lifecycle.site import Site
from outlast.rendering.helm.runs import Kind
from outlast.rendering.scopes import trespass
from outlast.sandbox.lookups import Seen


class ClusterReader:
    """An open chart sees all that the operator may read, but for outlast's own state.

    A wrapped chart sees the Operand's objects, those that it is adopting, and the watched Secrets and ConfigMaps of its
    namespace. All else is absent, whether it exists or not.
    """

    def __init__(self, site: Site, template: TemplateSpec, rendered: Container[Ref] = ()) -> None:
        """`rendered` are objects that the chart is known to render."""
        self._site, self._is_open, self._rendered = site, template.is_open_chart, rendered
        self._reach = {"clusterScoped": template.cluster_scoped, "targetNamespaces": template.target_namespaces}
        self.borrowed: set[str] = set()  # the names of the Secrets that it saw only because they are watched
        self.adoptable: set[Ref] = set()  # it came across these, which are the Operand's only if the chart renders them

    async def lookup(self, kind: Kind, namespace: str, name: str) -> list[Seen]:
        found = await self._read(kind, namespace, name)
        if name and not found and (recorded := self._recorded(Ref(kind.group, kind.kind, namespace, name))):
            return [Seen(recorded, own=True)] if self._is_in_reach(recorded) else []
        seen = [Seen(as_shown(obj), self._is_own(obj)) for obj in found]
        if self._is_open:
            return seen
        seen = [each for each in seen if each.own or self._is_watched(each.obj)]
        self.borrowed |= {ref_of(each.obj).name for each in seen if not each.own and group_kind(each.obj) == SECRET}
        return seen

    async def counterpart(self, kind: Kind, namespace: str, name: str) -> Obj | None:
        found = await self._read(kind, namespace, name)
        return next(
            (as_shown(obj) for obj in found if self._is_ours(obj) or not why_not_adopted(self._site, obj)), None
        )

    async def _read(self, kind: Kind, namespace: str, name: str) -> list[Obj]:
        api, resource = self._site.api, Resource(*kind)
        try:
            if name:
                found = [obj] if (obj := await api.get(resource, namespace, name)) else []
            elif self._is_open:
                found = await api.list(resource, namespace)
            else:
                found = await self._candidates(resource, namespace)
        except ApiError as error:
            if error.code in (404, 405) or (error.code in (400, 403) and not self._is_open):
                return []
            what = " ".join(filter(None, (kind.kind, "/".join(filter(None, (namespace, name))))))
            advice = f"; grant it in a ClusterRole labelled {labels.AGGREGATE}" if error.code == 403 else ""
            raise RenderFailed(f"the chart looks up {what}, which outlast cannot read: {error}{advice}") from None
        return [obj for obj in found if self._is_in_reach(obj)]

    def _is_in_reach(self, obj: Obj) -> bool:
        """A wrapped chart reads only where it may render, whatever an earlier template left to the Operand."""
        if self._is_open:
            return ref_of(obj).namespace != labels.STATE_NAMESPACE
        return trespass(obj, self._site.key.namespace, self._reach) is None

    async def _candidates(self, resource: Resource, namespace: str) -> list[Obj]:
        """A list that holds what a wrapped chart may see, without reading every Secret of the cluster."""
        api, home = self._site.api, self._site.key.namespace
        found = await api.list(
            resource, namespace, labels=labels.owner_selector(*self._site.key), keep=self._is_in_reach
        )
        if resource.namespaced and namespace in ("", home):
            if self._site.spec.adopt:
                found += await api.list(resource, home)
            elif resource.group_kind in (SECRET, CONFIG_MAP):
                found += await api.list(resource, home, labels=f"{labels.WATCH}=true")
        return [obj for _, obj in sorted({ref_of(obj): obj for obj in found}.items())]

    def _recorded(self, ref: Ref) -> Obj | None:
        """The recorded manifest of a Secret or ConfigMap, to stand in for a live one that is missing.

        A deleted Secret is about to be repaired. A chart that did not find it would make a new password.
        """
        current = self._site.record.current
        return current.by_ref().get(ref) if current and ref.group_kind in (SECRET, CONFIG_MAP) else None

    def _is_ours(self, obj: Obj) -> bool:
        """Whether an object is the Operand's. Elsewhere than in its namespace, labels alone do not prove that."""
        ref, site = ref_of(obj), self._site
        return is_ours(site, obj) and (ref.namespace == site.key.namespace or ref.id in site.record.inventory)

    def _is_own(self, obj: Obj) -> bool:
        if self._is_ours(obj):
            return True
        if why_not_adopted(self._site, obj):
            return False
        # A wrapper may have no right to render outside the namespace, and then must not read there.
        is_in_reach = self._is_open or ref_of(obj).namespace == self._site.key.namespace
        if (is_in_reach and helm_release_of(obj) == self._site.key) or ref_of(obj) in self._rendered:
            return True
        self.adoptable.add(ref_of(obj))
        return False

    def _is_watched(self, obj: Obj) -> bool:
        is_home = ref_of(obj).namespace == self._site.key.namespace
        return is_home and group_kind(obj) in (SECRET, CONFIG_MAP) and label(obj, labels.WATCH) == "true"
