"""Keeping an Operand's record in step with the Operand, and rebuilding it when it is lost."""

import time

from outlast.api import labels
from outlast.api.objects import Obj, has_finalizer, key_of, owner_of
from outlast.api.record import Record, Revision
from outlast.controllers.operand.context import Pass, Services
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import add_finalizer
from outlast.kube.resources import OPERANDS
from outlast.lifecycle.installation import Notice
from outlast.lifecycle.rebuild import rebuild
from outlast.lifecycle.revise import requested_rotations

_INPUTS = (labels.REQUESTED_AT, labels.ROTATE)


def blank_record(operand: Obj) -> Record:
    namespace, name = key_of(operand)
    metadata = operand["metadata"]
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key in _INPUTS}
    return Record(
        namespace=namespace, name=name, spec=operand["spec"], labels=metadata.get("labels", {}), annotations=annotations
    )


async def open_record(services: Services, this: Pass) -> None:
    """Raises RecordLost for a record that cannot be read."""
    installation, blank = this.installation, this.record
    record = await installation.slot.load()
    if record is None:
        # The finalizer goes on just before the first record is written, so a new Operand has none.
        if has_finalizer(this.operand) or this.shown.get("history"):
            await recover(services, this)
        return
    installation.record = record
    await hold(services, this)
    if (record.spec, record.labels, record.annotations) != (blank.spec, blank.labels, blank.annotations):
        if record.spec.get("suspend") and record.current:
            record.current.started = time.time()  # time spent suspended is not the revision's fault
        record.spec, record.labels, record.annotations = blank.spec, blank.labels, blank.annotations
        await installation.save()


async def hold(services: Services, this: Pass) -> None:
    if not has_finalizer(this.operand):
        patch = add_finalizer(this.installation.api, OPERANDS, this.operand)
        patched = await services.caches.operands.through(this.key, patch)
        this.operand["metadata"] = patched["metadata"]


async def recover(services: Services, this: Pass) -> None:
    record = this.record
    if (await services.caches.store.slot(this.key, live=True)).secret:
        raise ApiError(409, "the record is there after all")
    await rebuild(this.installation.api, record)
    if record.rebuilt:
        record.rotations = requested_rotations(record)  # an old request must not make a new password now
        await hold(services, this)
        await this.installation.save()
        if record.current:
            message = f"the record was lost, and is rebuilt from {len(record.inventory)} labelled objects"
            this.installation.notices.append(Notice("RecordRebuilt", message, warning=True))


async def has_remains(this: Pass, revision: Revision) -> bool:
    """Whether an Operand with no record has objects already: kept ones, or ones restored from a backup."""
    for obj in revision.objects:
        try:
            live = await this.installation.find(obj)
        except ApiError as error:
            if error.transient:
                raise
            continue
        if live and owner_of(live) == this.key:
            return True
    return False
