"""One Operand's record, with the means to act on its objects."""

from contextlib import suppress
from dataclasses import dataclass, field

from outlast.api.objects import Key, Obj, Ref, ref_of
from outlast.api.operand import OperandSpec
from outlast.api.record import Record
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.mirror import View
from outlast.lifecycle.surroundings import Surroundings
from outlast.records.store import Slot
from outlast.rendering.generated import redact


@dataclass(frozen=True)
class Notice:
    """Something that was done, or passed over, and that a user may want to know of. It becomes an Event."""

    reason: str
    message: str
    warning: bool = False
    about: Ref | None = None


@dataclass
class Installation:
    record: Record
    spec: OperandSpec
    slot: Slot
    view: View
    around: Surroundings
    notices: list[Notice] = field(default_factory=list)

    @classmethod
    def live(cls, api: Api, slot: Slot, record: Record) -> "Installation":
        """For a command, which has no caches."""
        return cls(record, record.operand_spec, slot, View(api), Surroundings(api))

    @property
    def key(self) -> Key:
        return self.record.key

    @property
    def api(self) -> Api:
        return self.view.api

    async def save(self) -> None:
        await self.slot.save(self.record)

    async def find(self, obj: Obj) -> Obj | None:
        """The live counterpart of a rendered object, as far as the view shows it."""
        resource = await self.api.discovery.resource_of(obj)
        return await self.view.get(resource, obj["metadata"].get("namespace", ""), obj["metadata"]["name"])

    async def reach(self, objects: list[Obj]) -> bool:
        """Note in the inventory which of these objects' kinds can be looked up. True if that changed the record."""
        changed = False
        for obj in objects:
            if not (entry := self.record.inventory[ref_of(obj).id]).reachable:
                with suppress(ApiError):  # the apply meets it again, and reports it
                    await self.find(obj)
                    entry.reachable = changed = True
        return changed

    def redact(self, message: str) -> str:
        for revision in self.record.revisions:
            message = redact(message, revision.sensitive)
        return message
