"""A namespace and a private copy of a package, to try a template on a cluster without touching its other Operands."""

import asyncio
import secrets
import time

from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, Ref, dig, group_of, key_of, label
from outlast.api.template import TemplateSpec
from outlast.authoring.folder import template_object
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import NAMESPACES, OPERANDS, SECRETS, TEMPLATES, Resource
from outlast.records import charts
from outlast.rendering.generated import read_back

POLL_SECONDS = 0.25
_REPLACE_SECONDS = 60
# An example must neither take over what runs elsewhere, nor leave anything behind, nor wait for someone.
_CONFINED = {"adopt": False, "deletionPolicy": "Delete", "suspend": False, "approvedVersions": []}


class Scratch:
    """A test's namespace, and its copy of the package.

    The copy has a name of its own and allows only this namespace, so that no other Operand can move to it.
    """

    def __init__(self, api: Api, package: str) -> None:
        self._api, self._original = api, package
        self.token = secrets.token_hex(3)
        self.namespace = self.package = f"{package[:28].rstrip('-')}-test-{self.token}"
        self._labels = {labels.TEST: self.token}
        self._outside: dict[Ref, str] = {}  # the API version of what the Operands have made beyond the namespace
        self._created: list[tuple[Resource, Obj]] = []  # what `create` has made beyond it

    async def open(self) -> None:
        metadata = {"name": self.namespace, "labels": self._labels}
        await self._api.create(NAMESPACES, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    async def publish(self, spec: TemplateSpec) -> Obj:
        private = {"package": self.package, "allowed_namespaces": [self.namespace], "rollout": None, "withdrawn": None}
        template = template_object(spec.model_copy(update=private))
        template["metadata"]["labels"] = self._labels
        return await charts.publish(self._api, template, lambda stored: self._api.apply(TEMPLATES, stored))

    async def put(self, obj: Obj, version: str) -> Obj:
        """Apply an Operand, Secret or ConfigMap here. An Operand of the package gets this version of the copy."""
        obj = obj | {"metadata": obj["metadata"] | {"namespace": self.namespace}}
        if obj["kind"] == OPERANDS.kind:
            ours = {"package": self.package, "version": version} if obj["spec"]["package"] == self._original else {}
            obj["spec"] = obj["spec"] | _CONFINED | ours
        return await self._api.apply(await self._api.discovery.resource_of(obj), obj)

    async def create(self, obj: Obj) -> Obj:
        """Make an object that belongs to no Operand. It replaces one of its name only within this namespace."""
        resource = await self._api.discovery.resource_of(obj)
        if not resource.namespaced:
            obj = obj | {"metadata": {field: value for field, value in obj["metadata"].items() if field != "namespace"}}
        inside = key_of(obj).namespace == self.namespace
        if inside and (live := await self._api.get(resource, *key_of(obj))):
            await self._delete([(resource, live)], time.monotonic() + _REPLACE_SECONDS)
        made = await self._api.create(resource, obj)
        self._created += [] if inside else [(resource, made)]
        return made

    async def generated(self, name: str) -> dict[str, str]:
        """The generated values that the Secrets of one Operand hold."""
        found = await self._api.list(SECRETS, self.namespace, labels=labels.owner_selector(self.namespace, name))
        return {id: value for secret in found for id, value in read_back(secret).items()}

    async def operands(self) -> list[Obj]:
        found = await self._api.list(OPERANDS, self.namespace)
        for entry in (entry for operand in found for entry in dig(operand, "status", "objects") or ()):
            if (namespace := entry.get("namespace", "")) != self.namespace:
                ref = Ref(group_of(entry["apiVersion"]), entry["kind"], namespace, entry["name"])
                self._outside[ref] = entry["apiVersion"]
        return found

    async def close(self, timeout: float) -> None:
        """Tear the Operands down, and delete the namespace, the copy, and what a teardown keeps, such as CRDs."""
        deadline, api = time.monotonic() + timeout, self._api
        try:
            operands = await self.operands()
            made = await self._made_outside()  # now, since a teardown takes outlast's labels off what it keeps
            await self._delete([(OPERANDS, operand) for operand in operands], deadline)
            await self._delete(made + self._created, deadline)
        finally:
            for resource in (NAMESPACES, TEMPLATES):
                for obj in await api.list(resource, labels=f"{labels.TEST}={self.token}", metadata_only=True):
                    await api.delete(resource, "", obj["metadata"]["name"], propagation="Background")

    async def _made_outside(self) -> list[tuple[Resource, Obj]]:
        """Find what the Operands have made beyond the namespace.

        Their status also lists what is shared, so an object must carry this namespace's label and be no older than it.
        """
        made, home = [], await self._api.get(NAMESPACES, "", self.namespace)
        for ref, api_version in self._outside.items() if home else ():
            resource = await self._api.discovery.any_version(api_version, ref.kind)
            live = resource and await self._api.get(resource, ref.namespace, ref.name, metadata_only=True)
            ours = live and label(live, labels.NAMESPACE) == self.namespace
            if resource and live and ours and _birth(live) >= _birth(home):
                made.append((resource, live))
        return made

    async def _delete(self, found: list[tuple[Resource, Obj]], deadline: float) -> None:
        """Delete them all at once, and wait until they are gone."""
        while found := [(resource, obj) for resource, obj in found if await self._lingers(resource, obj)]:
            if time.monotonic() > deadline:
                names = ", ".join(f"{resource.kind} {obj['metadata']['name']}" for resource, obj in found)
                raise OutlastError(f"still being deleted: {names}; see `outlast list -n {self.namespace}`")
            await asyncio.sleep(POLL_SECONDS)

    async def _lingers(self, resource: Resource, obj: Obj) -> bool:
        try:
            uid = obj["metadata"]["uid"]
            return await self._api.delete(resource, *key_of(obj), propagation="Background", uid=uid) is not None
        except ApiError as error:
            if error.unserved or error.conflict:  # its CRD has gone; or it is a Namespace that is terminating
                return error.conflict
            raise


def _birth(obj: Obj | None) -> str:
    return str(dig(obj, "metadata", "creationTimestamp"))
