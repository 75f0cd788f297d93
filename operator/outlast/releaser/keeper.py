"""The leader keeps a releaser in place, ready for an uninstall that gives no warning."""

import asyncio
import logging
from contextlib import AsyncExitStack
from typing import Any

from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, Ref, digest, key_of, ref_of
from outlast.kube import resources
from outlast.kube.client import Api
from outlast.kube.informer import Informer
from outlast.kube.lease import ensure_state_namespace
from outlast.releaser import objects as releaser

log = logging.getLogger(__name__)

_KINDS = (
    resources.CLUSTER_ROLES,
    resources.CLUSTER_ROLE_BINDINGS,
    resources.ROLES,
    resources.ROLE_BINDINGS,
    resources.SERVICE_ACCOUNTS,
    resources.SECRETS,
    resources.DEPLOYMENTS,
)
_LONGEST_PAUSE = 30.0


async def keep_releaser(api: Api, namespace: str, pod: str) -> None:
    """Runs until it is cancelled. `pod` is the operator's own, which the releaser is modelled on."""
    pause = 0.25
    while True:
        try:
            if (own := await api.get(resources.PODS, namespace, pod)) is None:
                raise OutlastError(f"there is no pod {namespace}/{pod}; check POD_NAMESPACE and POD_NAME")
            async with AsyncExitStack() as watches:
                keeper = _Keeper(api, own)
                await keeper.watch(watches)
                while True:
                    await keeper.restore()
                    pause = 0.25
                    await keeper.changed.wait()
                    await asyncio.sleep(0.2)  # its objects go together, and a fight with someone must not spin
        except OutlastError as error:
            log.warning("cannot keep the releaser, so an uninstall would need `outlast release`: %s", error)
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)


class _Keeper:
    def __init__(self, api: Api, pod: Obj) -> None:
        self.changed = asyncio.Event()
        self._api = api
        self._pod = pod
        self._stored: dict[Ref, tuple[str, Obj]] = {}  # what admission made of a manifest, by the manifest's digest

        def wake(old: Obj | None, new: Obj | None) -> None:
            self.changed.set()

        self._own = {
            resource.kind: Informer(api, resource, wake, namespace=labels.STATE_NAMESPACE, labels=releaser.SELECTOR)
            for resource in _KINDS
        }
        self._sources = {
            copy: Informer(
                api, resources.SECRETS, wake, namespace=pod["metadata"]["namespace"], fields=f"metadata.name={name}"
            )
            for name, copy in releaser.pull_secrets(pod).items()
        }

    async def watch(self, watches: AsyncExitStack) -> None:
        informers = [await watches.enter_async_context(each) for each in (*self._own.values(), *self._sources.values())]
        for informer in informers:
            await informer.synced()

    async def restore(self) -> None:
        self.changed.clear()
        role = await self._ensure(releaser.owner_role(), None)
        account = await self._ensure(releaser.account(), role)
        for grant in (grants := releaser.grants(self._pod)):
            await self._ensure(grant, role)
        public = self._own["ClusterRoleBinding"].get("", releaser.CATALOG_BINDING)
        if public and ref_of(public) not in map(ref_of, grants):
            await self._api.delete(resources.CLUSTER_ROLE_BINDINGS, *key_of(public), propagation="Background")
        for name, sources in self._sources.items():
            # A source that has gone keeps its copy: the operator's namespace may be on its way out.
            for source in sources:
                copy = self._own["Secret"].get(labels.STATE_NAMESPACE, name)
                if copy and copy["type"] != source["type"]:
                    await self._delete(copy)
                await self._ensure(releaser.secret_copy(name, source), role)
        await self._ensure(releaser.deployment(self._pod, account["metadata"]["uid"]), role)
        for copy in self._own["Secret"]:
            if copy["metadata"]["name"] not in self._sources:
                await self._delete(copy)

    async def _ensure(self, manifest: Obj, owner: Obj | None) -> Obj:
        metadata, ref = manifest["metadata"], ref_of(manifest)
        if owner:
            named = {field: owner["metadata"][field] for field in ("name", "uid")}
            metadata["ownerReferences"] = [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], **named}]
        # The digest shows a field that the manifest no longer has. A Secret's would reveal something of its data.
        wanted = digest(manifest)
        if manifest["kind"] != "Secret":
            metadata["annotations"] = {labels.DIGEST: wanted}
        informer = self._own[manifest["kind"]]
        live = informer.get(*key_of(manifest))
        if live and (_covers(live, manifest) or self._stored.get(ref) == (wanted, _essence(live))):
            return live
        if ref.namespace:
            await ensure_state_namespace(self._api)
        log.info("applying the releaser's %s", ref)
        stored = await informer.through(key_of(manifest), self._api.apply(informer.resource, manifest))
        self._stored[ref] = wanted, _essence(stored)
        return stored

    async def _delete(self, secret: Obj) -> None:
        await self._api.delete(resources.SECRETS, *key_of(secret), propagation="Background")


def _covers(live: Any, manifest: Any) -> bool:
    """Whether all that the manifest says is so. The server adds defaults, and drops what is empty."""
    if isinstance(manifest, dict):
        return isinstance(live, dict) and all(_covers(live.get(key, {}), value) for key, value in manifest.items())
    if isinstance(manifest, list):
        return isinstance(live, list) and len(live) == len(manifest) and all(map(_covers, live, manifest))
    return bool(live == manifest)


def _essence(obj: Obj) -> Obj:
    metadata = {field: obj["metadata"].get(field) for field in ("uid", "ownerReferences")}
    return {**obj, "metadata": metadata, "status": None}
