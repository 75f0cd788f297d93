"""When to release: as the releaser, which waits for an uninstall, or by hand. Both hold the Lease meanwhile."""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, dig, is_terminating
from outlast.installers.access import SELECTOR
from outlast.kube.client import Api
from outlast.kube.informer import Informer
from outlast.kube.lease import DURATION, Lease
from outlast.kube.resources import CLUSTER_ROLES, DEPLOYMENTS, LEASES, PODS
from outlast.releaser.release import Released, release

log = logging.getLogger(__name__)

_POD_GRACE = 45  # above a pod's 30 s. One that outstays it is on a lost node, or was orphaned on purpose
_LONGEST_PAUSE = 60.0
_RELEASING = "release/"


async def release_when_uninstalled(api: Api, namespace: str) -> Released:
    """Wait, writing nothing, until `namespace` ("" for any) has no operator Deployment. Then release, and leave."""
    changed = asyncio.Event()
    operators = Informer(
        api, DEPLOYMENTS, lambda *_: changed.set(), namespace=namespace, labels=SELECTOR, metadata_only=True
    )

    async def until(*, installed: bool) -> None:
        while _installed(operators) != installed:
            changed.clear()
            await changed.wait()

    async with operators:
        await operators.listed()
        log.info("waiting for the operator to be uninstalled")
        while True:
            await until(installed=False)
            leaving, returning = asyncio.create_task(_leave(api, namespace)), asyncio.create_task(until(installed=True))
            try:
                await asyncio.wait([leaving, returning], return_when=asyncio.FIRST_COMPLETED)
            finally:
                leaving.cancel()
                returning.cancel()
                await asyncio.wait([leaving, returning])
            if not leaving.cancelled():
                return leaving.result()
            log.info("an operator is back; waiting again")


async def _leave(api: Api, namespace: str) -> Released:
    log.info("no operator Deployment is left; taking the Lease")
    pause = 0.5
    while True:
        try:
            lease = Lease(api, _identity())
            async with _holding(lease):
                await lease.acquire()
                async with _renewing(lease):
                    await _confirm_uninstalled(api, namespace)
                    released = await release(api.fenced(lease.check))
                    log.info("released %d Operands and %d workloads", released.operands, released.workloads)
                    # A standby that is slow to stop would take a free Lease, and put the finalizers back.
                    await pods_gone(api, namespace)
                    lease.check()
            await _confirm_uninstalled(api, namespace)
            await remove_releaser(api)
            return released
        except OutlastError as error:
            log.warning("%s; trying again in %g s", error, pause)
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)


async def release_now(api: Api) -> Released:
    """Release at once. It refuses while an operator leads, because that would put the finalizers back."""
    seen = await api.get(LEASES, labels.STATE_NAMESPACE, labels.LEASE)
    if seen is None:  # nobody leads, and making a Lease would bring back a namespace that someone removed
        return await release(api)
    lease = Lease(api, _identity())
    async with _holding(lease):
        acquiring = asyncio.create_task(lease.acquire())
        try:
            for _ in range(DURATION + 10):
                await asyncio.wait([acquiring], timeout=1)
                if acquiring.done():
                    break
                spec = dig(await api.get(LEASES, labels.STATE_NAMESPACE, labels.LEASE), "spec") or {}
                holder, renewed = spec.get("holderIdentity"), spec.get("renewTime") != seen["spec"].get("renewTime")
                if holder and renewed and not holder.startswith(_RELEASING):  # another release soon ends
                    raise OutlastError(f"{holder} is running and holds the Lease; stop or uninstall it first")
            else:
                raise OutlastError(f"cannot take the Lease {labels.STATE_NAMESPACE}/{labels.LEASE}")
        finally:
            acquiring.cancel()
        async with _renewing(lease):
            return await release(api.fenced(lease.check))


async def is_installed(api: Api, namespace: str = "") -> bool:
    return _installed(await api.list(DEPLOYMENTS, namespace, labels=SELECTOR, metadata_only=True))


async def pods_gone(api: Api, namespace: str) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_POD_GRACE):
            while await api.list(PODS, namespace, labels=SELECTOR, metadata_only=True):
                await asyncio.sleep(0.5)


async def remove_releaser(api: Api) -> None:
    await api.delete(CLUSTER_ROLES, "", labels.RELEASER, propagation="Background")


def _installed(deployments: Iterable[Obj]) -> bool:
    """Say whether the operator is installed.

    A terminating Deployment does not count: it cannot come back, and someone's finalizer may hold it for ever.
    """
    return any(not is_terminating(deployment) for deployment in deployments)


async def _confirm_uninstalled(api: Api, namespace: str) -> None:
    """Check with a live read that the operator is gone, since a watch can lag."""
    if await is_installed(api, namespace):
        raise OutlastError("an operator is installed again")


def _identity() -> str:
    return f"{_RELEASING}{socket.gethostname()}-{secrets.token_hex(3)}"


@asynccontextmanager
async def _holding(lease: Lease) -> AsyncIterator[None]:
    try:
        yield
    finally:
        await lease.release()


@asynccontextmanager
async def _renewing(lease: Lease) -> AsyncIterator[None]:
    renewals = asyncio.create_task(lease.keep())
    try:
        yield
    finally:
        renewals.cancel()
        await asyncio.wait([renewals])
