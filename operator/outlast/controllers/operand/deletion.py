"""An Operand that is being deleted: torn down if a user meant that, and otherwise left running."""

import time

from outlast.api.conditions import Condition
from outlast.api.errors import RecordLost
from outlast.api.labels import GROUP
from outlast.api.objects import Key, Obj, is_terminating
from outlast.api.times import epoch_of, seconds
from outlast.controllers.operand.context import Pass
from outlast.controllers.operand.findings import report_installed
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import drop_finalizer
from outlast.kube.resources import CRDS, OPERANDS
from outlast.lifecycle.installation import Notice
from outlast.lifecycle.orphan import orphan
from outlast.lifecycle.rebuild import rebuild
from outlast.lifecycle.teardown import tear_down

# `kubectl delete -f` may reach the Operands before their CRD, and that is an uninstall too.
_PAUSE = 5.0


class Deletions:
    def __init__(self) -> None:
        self._noticed: dict[Key, tuple[str, float]] = {}  # on our own clock, which the API server's need not match

    def forget(self, key: Key) -> None:
        self._noticed.pop(key, None)

    async def proceed(self, this: Pass) -> bool:
        """True once the Operand is let go."""
        installation, api = this.installation, this.installation.api
        this.spared = set()
        if why := await self._why_orphan(this):
            await orphan(api, this.key)
            installation.notices.append(Notice("Orphaned", f"its objects stay, because {why}"))
        elif waiting := await self._tear_down(this):
            this.report.add(Condition("Applied", "False", "TearingDown", waiting))
            report_installed(this)
            return False
        await drop_finalizer(api, OPERANDS, this.operand)
        return True

    async def _why_orphan(self, this: Pass) -> str | None:
        if this.installation.spec.deletion_policy == "Orphan":
            return "deletionPolicy is Orphan"
        if await _goes_with_its_crd(this.installation.api, this.operand):
            return "the Operand goes with its CRD"
        try:
            record = await this.installation.slot.load()
        except RecordLost as error:
            return str(error)
        this.installation.record = record or this.record
        return None

    async def _tear_down(self, this: Pass) -> str | None:
        installation, uid = this.installation, this.operand["metadata"]["uid"]
        if self._noticed.get(this.key, ("",))[0] != uid:
            self._noticed[this.key] = uid, time.time()
        begins = self._noticed[this.key][1] + _PAUSE
        if time.time() < begins:
            this.again_in(begins - time.time())
            return f"the teardown starts {_PAUSE:.0f} s after the deletion"
        # In this order: a CRD shows its deletion before its resources do.
        live = await installation.api.get(OPERANDS, *this.key)
        meant = live and live["metadata"]["uid"] == uid and is_terminating(live)
        if (
            not (live and meant)
            or live["metadata"]["generation"] != this.operand["metadata"]["generation"]
            or await _goes_with_its_crd(installation.api, live)
        ):
            raise ApiError(409, f"Operand {this.key} has just changed")
        if installation.slot.secret is None:
            await rebuild(installation.api, this.record)
        this.again_in(max(begins + seconds(installation.spec.timeout) - time.time(), 0) or 60)
        return await tear_down(installation, begins)


async def _goes_with_its_crd(api: Api, operand: Obj) -> bool:
    crd = await api.get(CRDS, "", f"{OPERANDS.plural}.{GROUP}", metadata_only=True)
    if crd is None or is_terminating(crd):
        return True
    # Where a CRD was forced out and installed again, its half-deleted resources come back with it.
    return epoch_of(crd["metadata"]["creationTimestamp"]) >= epoch_of(operand["metadata"]["deletionTimestamp"])
