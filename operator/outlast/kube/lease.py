"""The one Lease that every operator and releaser of a cluster must hold to write."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.informer import Informer
from outlast.kube.resources import LEASES, NAMESPACES
from outlast.kube.transport import Transport

log = logging.getLogger(__name__)

DURATION = 15  # others wait this long after the last renewal that they saw
_VALID = 10.0  # we stop writing this long after the last renewal that we sent
_RENEW_EVERY = 3.0
_CALL_DEADLINE = 5.0
_HUNG = 30.0  # nobody renews for an event loop that has stood still this long
_RELEASE_TRIES = 3  # a renewal by the loop, and one by the thread, may still be on their way
_NOTE = f"{labels.GROUP}/hand-over"


class NotLeader(OutlastError):
    pass


class Lease:
    """Expiry is timed on each process's own clock, so clocks need not agree."""

    def __init__(self, api: Api, identity: str) -> None:
        self.note = ""  # once acquired: what the last holder left, if it released the Lease
        self._api = api
        self._identity = identity
        self._valid_until = 0.0
        self._seen: tuple[str, float] = ("", 0.0)
        self._alive = 0.0  # when the event loop last ran `keep`
        self._open: Callable[[], Transport] | None = None
        self._lock = threading.Lock()

    @property
    def held(self) -> bool:
        return time.monotonic() < self._valid_until

    def check(self) -> None:
        """The fence for writes: a leader that was frozen must find out before it writes, not after."""
        if not self.held:
            raise NotLeader("this process no longer holds the Lease")

    async def acquire(self, on_wait: Callable[[], object] = lambda: None) -> None:
        """Return with the Lease. `on_wait` is called after each try that fails."""
        changed = asyncio.Event()
        name = f"metadata.name={labels.LEASE}"
        async with Informer(self._api, LEASES, lambda *_: changed.set(), namespace=labels.STATE_NAMESPACE, fields=name):
            while True:
                changed.clear()
                wait = await self._try()
                if self.held:
                    return
                on_wait()
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):  # Python 3.11's wait_for can swallow a cancellation
                        await changed.wait()

    async def keep(self) -> None:
        """Renew, and return when the Lease is lost. A thread stands in whenever the event loop is late."""
        wait, ended = _RENEW_EVERY, threading.Event()
        await self._show_life()
        threading.Thread(target=self._stand_in, args=(ended,), name="lease", daemon=True).start()
        try:
            while self.held:
                await asyncio.sleep(wait)
                if self.held:  # once lapsed, our caches may be behind another leader's writes: start afresh
                    wait = await self._try()
                    await self._show_life()
        finally:
            with self._lock:
                ended.set()

    async def _show_life(self) -> None:
        self._alive = time.monotonic()
        with suppress(OutlastError, TimeoutError):  # the renewal reports that
            async with asyncio.timeout(_RENEW_EVERY):
                self._open = await self._api.transport.opener()

    def _stand_in(self, ended: threading.Event) -> None:
        """Renew over a connection of this thread's own. A process that hangs for good still loses the Lease."""
        while not ended.wait(_RENEW_EVERY / 3):
            started = time.monotonic()
            is_late = started > self._valid_until - _VALID + 1.5 * _RENEW_EVERY
            if is_late and self.held and started < self._alive + _HUNG and asyncio.run(self._renew_apart()):
                with self._lock:
                    if self.held and not ended.is_set():
                        self._valid_until = max(self._valid_until, started + _VALID)

    async def _renew_apart(self) -> bool:
        if self._open is None:
            return False
        api = Api(self._open())
        try:
            async with asyncio.timeout(_CALL_DEADLINE):
                lease = await api.get(LEASES, labels.STATE_NAMESPACE, labels.LEASE)
                if lease and lease["spec"].get("holderIdentity") == self._identity and self.held:
                    lease["spec"]["renewTime"] = _now()
                    await api.replace(LEASES, lease)
                    return True
        except (OutlastError, TimeoutError):
            pass  # the event loop's own try reports it
        finally:
            await api.transport.close()
        return False

    async def release(self, note: str = "") -> None:
        """Let the next leader in at once, and leave it a note. Call it only after the last write."""
        self._valid_until = 0.0
        with suppress(OutlastError, TimeoutError):
            async with asyncio.timeout(_CALL_DEADLINE):
                for _ in range(_RELEASE_TRIES):
                    try:
                        await self._give_up(note)
                        return
                    except ApiError as error:
                        if not error.conflict:
                            raise

    async def _give_up(self, note: str) -> None:
        lease = await self._api.get(LEASES, labels.STATE_NAMESPACE, labels.LEASE)
        if lease and lease["spec"].get("holderIdentity") == self._identity:
            lease["spec"]["holderIdentity"] = ""
            if note:
                lease["metadata"].setdefault("annotations", {})[_NOTE] = f"{_term(lease)} {note}"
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
        with self._lock:
            self._valid_until, self._seen = max(self._valid_until, started + _VALID), ("", 0.0)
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
        now = _now()
        spec = lease["spec"] if lease else {}
        self.note = _take_note(lease) if lease else ""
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


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _term(lease: Obj) -> str:
    return str(lease["spec"].get("acquireTime"))


def _take_note(lease: Obj) -> str:
    """Remove the note. One of an earlier term is worth nothing: an older release leaves it in place."""
    term, _, note = lease["metadata"].get("annotations", {}).pop(_NOTE, "").partition(" ")
    return str(note) if term == _term(lease) else ""


async def ensure_state_namespace(api: Api) -> None:
    """Create the namespace of the records. No installer makes it, so no uninstall removes it."""
    if await api.get(NAMESPACES, "", labels.STATE_NAMESPACE) is None:
        metadata = {"name": labels.STATE_NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        await api.create(NAMESPACES, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
