"""One Operand's record and spec, with the means to reach its objects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from outlast.api.objects import Key, Obj
from outlast.api.operand import OperandSpec
from outlast.api.record import Record
from outlast.decisions.adoption.leave import NO_PERMIT, Permit
from outlast.decisions.operand.revisions import redact
from outlast.kube.client import Api
from outlast.kube.mirror import View
from outlast.lifecycle.surroundings import Surroundings
from outlast.turns.turn import checkpoint


@dataclass(frozen=True)
class Site:
    """What a verb reads. It cannot change or save anything here; it returns what it did."""

    record: Record
    spec: OperandSpec
    view: View
    around: Surroundings
    on_warning: Callable[[str], None] | None = None  # hears what the API server warns of
    permit: Permit | None = NO_PERMIT  # None for a command, which acts with its user's own rights

    @classmethod
    def live(cls, api: Api, record: Record) -> Self:
        """For a command, which has no caches."""
        return cls(record, record.operand_spec, View(api), Surroundings(api), permit=None)

    @property
    def key(self) -> Key:
        return self.record.key

    @property
    def api(self) -> Api:
        return self.view.api.reporting_warnings(self.on_warning) if self.on_warning else self.view.api

    def with_record(self, record: Record) -> Self:
        return self if record is self.record else replace(self, record=record)

    async def find(self, obj: Obj) -> Obj | None:
        """The live counterpart of a rendered object, as far as the view shows it."""
        await checkpoint()
        resource = await self.api.discovery.resource_of(obj)
        return await self.view.get(resource, obj["metadata"].get("namespace", ""), obj["metadata"]["name"])

    def redact(self, message: str) -> str:
        return redact(self.record, message)
