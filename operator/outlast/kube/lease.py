"""The one Lease that every operator and releaser of a cluster must hold to write."""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.informer import Informer
from outlast.kube.resources import LEASES, NAMESPACES

log = logging.getLogger(__name__)

DURATION = 15  # others wait this long after the last renewal that they saw
_VALID = 10.0  # we stop writing this long after the last renewal that we sent
_RENEW_EVERY = 3.0
_CALL_DEADLINE = 5.0


class NotLeader(OutlastError):
    pass


class Lease:
    """Expiry is timed on each process's own clock, so clocks need not agree."""

    def __init__(self, api: Api, identity: str) -> None:
        self._api = api
        self._identity = identity
        self._valid_until = 0.0
        self._seen: tuple[str, float] = ("", 0.0)

    @property
    def held(self) -> bool:
        return time.monotonic() < self._valid_until

    def check(self) -> None:
        """The fence for writes: a leader that was frozen must find out before it writes, not after."""
        if not self.held:
            raise NotLeader("this process no longer holds the Lease")

    async def acquire(self) -> None:
        changed = asyncio.Event()
        name = f"metadata.name={labels.LEASE}"
        async with Informer(self._api, LEASES, lambda *_: changed.set(), namespace=labels.STATE_NAMESPACE, fields=name):
            while True:
                changed.clear()
                wait = await self._try()
                if self.held:
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):  # Python 3.11's wait_for can swallow a cancellation
                        await changed.wait()

    async def keep(self) -> None:
        """Renew, and return when the Lease is lost."""
        wait = _RENEW_EVERY
        while self.held:
            await asyncio.sleep(wait)
            if self.held:  # once lapsed, our caches may be behind another leader's writes: start afresh
                wait = await self._try()

    async def release(self) -> None:
        """Let the next leader in at once. Call it only after the last write."""
        self._valid_until = 0.0
        with suppress(OutlastError, TimeoutError):
            async with asyncio.timeout(_CALL_DEADLINE):
                lease = await self._api.get(LEASES, labels.STATE_NAMESPACE, labels.LEASE)
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    lease["spec"]["holderIdentity"] = ""
                    await self._api.replace(LEASES, lease)

    async def _try(self) -> float:
        """Take or renew the Lease if we may. Returns when to try next."""
        started = time.monotonic()
        try:
            async with asyncio.timeout(_CALL_DEADLINE):
                lease = await self._api.get(LEASES, labels.STATE_NAMESPACE, labels.LEASE)
                if (wait := self._taken_for(lease)) > 0:
                    self._valid_until = 0.0
                    return wait
                await self._claim(lease)
        except (OutlastError, TimeoutError) as error:
            if not (isinstance(error, ApiError) and error.conflict):
                log.warning("cannot take or renew the Lease: %s", str(error) or "no answer in time")
            return 1.0
        self._valid_until, self._seen = started + _VALID, ("", 0.0)
        return _RENEW_EVERY

    def _taken_for(self, lease: Obj | None) -> float:
        if lease is None:  # a holder that we have seen does not yet know that it was deleted
            return self._seen[1] + DURATION - time.monotonic() if self._seen[0] else 0.0
        if lease["spec"].get("holderIdentity") in (None, "", self._identity):
            return 0.0
        if (version := lease["metadata"]["resourceVersion"]) != self._seen[0]:
            self._seen = version, time.monotonic()
        return self._seen[1] + int(lease["spec"].get("leaseDurationSeconds", DURATION)) - time.monotonic()

    async def _claim(self, lease: Obj | None) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = lease["spec"] if lease else {}
        if spec.get("holderIdentity") != self._identity:
            spec.update(acquireTime=now, leaseTransitions=spec.get("leaseTransitions", -1) + 1)
        spec.update(holderIdentity=self._identity, leaseDurationSeconds=DURATION, renewTime=now)
        if lease:
            await self._api.replace(LEASES, lease)
            return
        await ensure_state_namespace(self._api)
        metadata = {"namespace": labels.STATE_NAMESPACE, "name": labels.LEASE}
        await self._api.create(
            LEASES, {"apiVersion": LEASES.api_version, "kind": "Lease", "metadata": metadata, "spec": spec}
        )


async def ensure_state_namespace(api: Api) -> None:
    """Create the namespace of the records. No installer makes it, so no uninstall removes it."""
    if await api.get(NAMESPACES, "", labels.STATE_NAMESPACE) is None:
        metadata = {"name": labels.STATE_NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        await api.create(NAMESPACES, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
