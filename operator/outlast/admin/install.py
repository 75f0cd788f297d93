"""Installing and uninstalling with no other tool."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, annotation, condition_of, dig, is_terminating, key_of, label, ref_of
from outlast.decisions.health.causes import cause
from outlast.installers.access import DEFAULT_NAMESPACE, OPERATOR, PACKAGE_VIEW, SELECTOR, access, public_catalog
from outlast.installers.manager import crds, manager, namespace_object
from outlast.kube import resources
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.releaser import departure
from outlast.releaser import objects as releaser

_MANAGER = "outlast-install"
_RELEASER_TIME = 60
# If the namespace holds any of these once the operator's own are gone, someone else uses it too.
_CONTENTS = (
    resources.OPERANDS,
    *resources.WORKLOADS,
    resources.JOBS,
    resources.PODS,
    resources.CLAIMS,
    resources.SERVICES,
    resources.SECRETS,
    resources.CONFIG_MAPS,
)
_ROOT_CERTIFICATES = ("kube-root-ca.crt", "openshift-service-ca.crt")


class TookTooLong(OutlastError):
    pass


class Installer:
    """Installs and uninstalls the operator.

    `say` hears of each step. `timeout` bounds each wait.
    """

    def __init__(self, api: Api, say: Callable[[str], None], timeout: float) -> None:
        self._api = api
        self._say = say
        self._timeout = timeout

    async def namespace(self, wanted: str | None) -> str:
        """Where the operator is, or is to go. Refuses one that another installer owns."""
        present = await self._bound_namespace()
        namespace = wanted or present or DEFAULT_NAMESPACE
        deployment = await self._api.get(resources.DEPLOYMENTS, present or namespace, OPERATOR, metadata_only=True)
        if deployment and not is_terminating(deployment):
            place = deployment["metadata"]["namespace"]
            # OLM first, because OLM v1 leaves Helm's marks too.
            if name := label(deployment, "olm.owner") or label(deployment, "olm.operatorframework.io/owner-name"):
                raise OutlastError(f"OLM installed outlast, as {name} in {place}; upgrade or uninstall it through OLM")
            if name := annotation(deployment, "meta.helm.sh/release-name"):
                raise OutlastError(f"outlast is the Helm release {place}/{name}; upgrade or uninstall it with helm")
            if place != namespace:
                raise OutlastError(f"outlast is installed in {place}, not {namespace}; to move it, uninstall it first")
        return namespace

    async def install_crds(self) -> None:
        for crd in crds():
            await self._outwait(crd, "; if no operator is running, `outlast release` lets its Operands go")
            await self._apply(crd)
        for crd in crds():

            async def pending(name: str = crd["metadata"]["name"]) -> str | None:
                established = condition_of(await self._api.get(resources.CRDS, "", name) or {}, "Established")
                return None if established and established["status"] == "True" else f"{name} is not established"

            await self._wait(pending)

    async def install(
        self, namespace: str, image: str, pull_secrets: tuple[str, ...] = (), private_catalog: bool | None = None
    ) -> None:
        """Install or upgrade. Without `private_catalog` the catalog stays as it is, and at first it is public."""
        if private_catalog is None:
            has_role = await self._api.get(resources.CLUSTER_ROLES, "", PACKAGE_VIEW) is not None
            private_catalog = has_role and not await self._api.get(resources.CLUSTER_ROLE_BINDINGS, "", PACKAGE_VIEW)
        if any(map(is_terminating, await self._live_crds())):
            # Left by an uninstall that did not finish. Its Operands hold the CRD, and must become orphans.
            with suppress(OutlastError):  # whoever holds the Lease is doing just that
                await departure.release_now(self._api)
        await self.install_crds()
        await self._outwait(namespace_object(namespace))
        if await self._api.get(resources.NAMESPACES, "", namespace) is None:
            await self._apply(namespace_object(namespace))
        *others, deployment = manager(namespace, image)
        if pull_secrets:
            deployment["spec"]["template"]["spec"]["imagePullSecrets"] = [{"name": name} for name in pull_secrets]
        if private_catalog:
            await self._delete(public_catalog())
        for obj in (*access(namespace, private_catalog=private_catalog), *others, deployment):
            await self._outwait(obj)
            await self._apply(obj)

    async def available(self, namespace: str) -> None:
        """Wait until every replica runs the present image, and the releaser runs too."""

        async def pending() -> str | None:
            places = ((namespace, OPERATOR, SELECTOR), (labels.STATE_NAMESPACE, releaser.NAME, releaser.SELECTOR))
            for place, name, selector in places:
                if not _rolled_out(await self._api.get(resources.DEPLOYMENTS, place, name)):
                    pods = await self._api.list(resources.PODS, place, labels=selector)
                    return f"Deployment {place}/{name} is not available{_trouble(pods)}"
            return None

        await self._wait(pending)

    async def uninstall(self, namespace: str) -> None:
        # The pods stop before their rights go, so that the leader can hand the Lease over at once.
        for obj in reversed(manager(namespace)):
            await self._delete(obj)
        await departure.pods_gone(self._api, namespace)
        for obj in reversed(access(namespace)):
            await self._delete(obj)
        await self._let_releaser_work()
        await departure.release_now(self._api)
        await departure.remove_releaser(self._api)
        await self._remove_namespace(namespace)

    async def remove_crds(self) -> None:
        for crd in await self._live_crds():
            await self._delete(crd)
        for crd in crds():
            await self._outwait(crd)

    async def _let_releaser_work(self) -> None:
        """Give the releaser time to remove the finalizers. If it cannot, the caller removes them."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_RELEASER_TIME):
                while await self._api.get(resources.CLUSTER_ROLES, "", releaser.NAME):
                    deployment = await self._api.get(resources.DEPLOYMENTS, labels.STATE_NAMESPACE, releaser.NAME)
                    if not dig(deployment, "status", "availableReplicas"):
                        return
                    await asyncio.sleep(0.25)

    async def _remove_namespace(self, name: str) -> None:
        namespace = await self._api.get(resources.NAMESPACES, "", name)
        if namespace is None or label(namespace, labels.COMPONENT) != "operator":
            return
        for resource in _CONTENTS:
            try:
                found = await self._api.list(resource, name, labels=f"{labels.COMPONENT}!=operator", metadata_only=True)
            except ApiError as error:
                if error.unserved:
                    continue
                raise
            if other := next((obj for obj in found if obj["metadata"]["name"] not in _ROOT_CERTIFICATES), None):
                self._say(f"Namespace {name} kept: it holds {ref_of(other)}")
                return
        await self._delete(namespace)

    async def _bound_namespace(self) -> str | None:
        """Find the operator's namespace from its role binding, since any tenant can make a Deployment that looks like
        ours.
        """
        for name in (OPERATOR, releaser.EXTRA_BINDING):
            subjects = dig(await self._api.get(resources.CLUSTER_ROLE_BINDINGS, "", name), "subjects")
            if subjects and (namespace := subjects[0].get("namespace")):
                return str(namespace)
        return None

    async def _live_crds(self) -> list[Obj]:
        found = [await self._api.get(resources.CRDS, *key_of(crd)) for crd in crds()]
        return [crd for crd in found if crd]

    async def _apply(self, obj: Obj) -> None:
        await self._api.apply(await self._api.discovery.resource_of(obj), obj, manager=_MANAGER)
        self._say(f"{ref_of(obj)} applied")

    async def _delete(self, obj: Obj) -> None:
        resource = await self._api.discovery.resource_of(obj)
        if await self._api.get(resource, *key_of(obj), metadata_only=True):
            await self._api.delete(resource, *key_of(obj), propagation="Background")
            self._say(f"{ref_of(obj)} deleted")

    async def _outwait(self, obj: Obj, advice: str = "") -> None:
        """Wait while the object is being deleted. Applying to it would succeed, and then it would go all the same."""
        resource = await self._api.discovery.resource_of(obj)

        async def pending() -> str | None:
            live = await self._api.get(resource, *key_of(obj), metadata_only=True)
            return f"{ref_of(obj)} is still being deleted{advice}" if live and is_terminating(live) else None

        await self._wait(pending)

    async def _wait(self, pending: Callable[[], Awaitable[str | None]]) -> None:
        clock = asyncio.get_running_loop().time
        started, said = clock(), None
        while obstacle := await pending():
            if clock() - started > self._timeout:
                raise TookTooLong(f"after {self._timeout:g} s, {obstacle}")
            if obstacle != said and clock() - started > 2:
                said = obstacle
                self._say(f"waiting: {obstacle}")
            await asyncio.sleep(0.2)


def _rolled_out(deployment: Obj | None) -> bool:
    if deployment is None:
        return False
    status = deployment["status"]
    counts = {status.get(field, 0) for field in ("replicas", "updatedReplicas", "availableReplicas")}
    current = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return current and counts == {deployment["spec"]["replicas"]}


def _trouble(pods: list[Obj]) -> str:
    found = cause(pods, (), time.time())
    return f": {found.message}" if found else ""
