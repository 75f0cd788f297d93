"""An Operand that is being deleted: torn down if a user meant that, and otherwise left running."""

import time
from dataclasses import dataclass

from outlast.api.errors import RecordLost
from outlast.api.notices import Notice
from outlast.api.objects import Key, Obj, is_terminating
from outlast.api.record import Record
from outlast.api.times import epoch_of
from outlast.decisions.adoption.leave import why_not_heir
from outlast.kube.client import Api
from outlast.kube.definitions import standing_crd
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import drop_finalizer
from outlast.kube.resources import OPERANDS
from outlast.lifecycle import grants
from outlast.lifecycle.hooks.deletion import deadline
from outlast.lifecycle.orphan import orphan
from outlast.lifecycle.rebuild import completed, rebuild
from outlast.lifecycle.site import Site
from outlast.lifecycle.teardown import tear_down
from outlast.records.store import Slot

# `kubectl delete -f` may reach the Operands before their CRD, and that is an uninstall too.
_PAUSE = 5.0


@dataclass(frozen=True)
class Leaving:
    record: Record
    notices: tuple[Notice, ...] = ()
    waiting: str | None = None  # None once the Operand is let go
    again: float | None = None  # in seconds


class Deletions:
    def __init__(self) -> None:
        self._noticed: dict[Key, tuple[str, float]] = {}  # on our own clock, which the API server's need not match

    def forget(self, key: Key) -> None:
        self._noticed.pop(key, None)

    async def proceed(self, site: Site, slot: Slot, operand: Obj, grantor: grants.Grantor) -> Leaving:
        """`site` has an empty record; the stored one is read only for a teardown."""
        if why := await _why_orphan(site, slot, operand):
            await orphan(site.api, site.key)
            leaving = Leaving(site.record, (Notice("Orphaned", f"its objects stay, because {why}"),))
        else:
            leaving = await self._tear_down(site.with_record(slot.record or site.record), slot, operand, grantor)
        if leaving.waiting is None:
            await drop_finalizer(site.api, OPERANDS, operand)
        return leaving

    async def _tear_down(self, site: Site, slot: Slot, operand: Obj, grantor: grants.Grantor) -> Leaving:
        uid = operand["metadata"]["uid"]
        if self._noticed.get(site.key, ("",))[0] != uid:
            self._noticed[site.key] = uid, time.time()
        begins = self._noticed[site.key][1] + _PAUSE
        if (pause := begins - time.time()) > 0:
            return Leaving(site.record, (), f"the teardown starts {_PAUSE:.0f} s after the deletion", pause)
        # In this order: a CRD shows its deletion before its resources do.
        live = await site.api.get(OPERANDS, *site.key)
        meant = live and live["metadata"]["uid"] == uid and is_terminating(live)
        if (
            not (live and meant)
            or live["metadata"]["generation"] != operand["metadata"]["generation"]
            or await _goes_with_its_crd(site.api, live)
        ):
            raise ApiError(409, f"Operand {site.key} has just changed")
        if slot.secret is None:
            site = site.with_record(await rebuild(site.api, site.record, operand))
        elif slot.was_put_back:  # it may be older than what runs
            site = site.with_record(await completed(site.api, site.record, operand))
        site = site.with_record(await grants.checked(site.record, grantor))
        progress, record = await tear_down(site, slot, begins)
        again = max(deadline(site.with_record(record), begins) - time.time(), 0) or 60
        return Leaving(record, progress.notices, progress.waiting, again)


async def _why_orphan(site: Site, slot: Slot, operand: Obj) -> str | None:
    if site.spec.deletion_policy == "Orphan":
        return "deletionPolicy is Orphan"
    if await _goes_with_its_crd(site.api, operand):
        return "the Operand goes with its CRD"
    try:
        return why_not_heir(await slot.load(), operand)
    except RecordLost as error:
        return str(error)


async def _goes_with_its_crd(api: Api, operand: Obj) -> bool:
    if (crd := await standing_crd(api, OPERANDS)) is None:
        return True
    # Where a CRD was forced out and installed again, its half-deleted resources come back with it.
    return epoch_of(crd["metadata"]["creationTimestamp"]) >= epoch_of(operand["metadata"]["deletionTimestamp"])
