"""What a standby does in place of a pass: it looks at an Operand's objects, and writes nothing."""

from outlast.api.errors import RecordLost
from outlast.api.labels import STATE_NAMESPACE
from outlast.api.objects import Key, is_terminating
from outlast.api.record import Record
from outlast.controllers.caches import CachedSurroundings, Caches
from outlast.kube.queue import WorkQueue
from outlast.lifecycle.apply import survey
from outlast.lifecycle.site import Site
from outlast.records.store import record_name
from outlast.turns.turn import GiveWay


class Lookout:
    """Looking has the mirror watch every kind that the records name, and finds what the leader has yet to repair.

    It holds at most one entry for each Operand.
    """

    def __init__(self, caches: Caches) -> None:
        self.damaged: set[Key] = set()  # those with an object that is edited or missing, or not looked at since an edit
        self._caches = caches
        self._queue: WorkQueue[Key] = WorkQueue(self._look, width=4, group=lambda key: key.namespace)
        self._looked: dict[Key, str | None] = {}  # the version of the record that each had then
        self._edits: dict[Key, object] = {}  # a token of the latest edit, until a look that began after it has ended
        self._unseen: set[Key] | None = None

    @property
    def has_seen_all(self) -> bool:
        return self._unseen is not None and not self._unseen

    def wake(self, key: Key, *, urgent: bool = False) -> None:
        if self._caches.operands.version(key) is None:
            self._forget(key)
            return
        if urgent:
            self.damaged.add(key)
            self._edits[key] = object()
        version = self._caches.records.version(Key(STATE_NAMESPACE, record_name(key)))
        if key in self.damaged or self._looked.get(key, "") != version:
            self._queue.add(key)

    async def run(self) -> None:
        """Call once the caches are complete. It works until cancelled."""
        self._unseen = set(self._caches.operands.keys())
        await self._queue.run()

    async def _look(self, key: Key) -> None:
        caches, edit, has_given_way = self._caches, self._edits.get(key), False
        try:
            slot = await caches.store.slot(key)
            try:
                record = await slot.load()
            except RecordLost:  # the leader reports it
                record = None
            is_damaged = record is not None and await self._is_damaged(record)
            self._looked[key] = slot.version
            if is_damaged:
                self.damaged.add(key)
            elif self._edits.get(key) is edit:
                self.damaged.discard(key)
                self._edits.pop(key, None)
        except GiveWay:
            has_given_way = True
            raise
        finally:
            caches.interests.clear(key)
            if self._unseen and not has_given_way:  # one that failed counts as seen, or a rolling update could hang
                self._unseen.discard(key)
            if caches.operands.version(key) is None:
                self._forget(key)

    async def _is_damaged(self, record: Record) -> bool:
        caches = self._caches
        served = (await caches.api.discovery.survey()).resources
        for ref, entry in record.entries().items():
            if entry.reachable and not entry.hook and (resource := served.get((entry.api_version, ref.kind))):
                caches.mirror.watch(resource)
        if record.current is None:
            return False
        site = Site(record, record.operand_spec, caches.mirror, CachedSurroundings(caches, record.key))
        found = (await survey(site, record.current)).deployed
        is_edited = bool(found.drift) and site.spec.drift.mode == "Repair"
        is_lacking = record.current.settled and not found.complete
        return is_edited or is_lacking or any(map(is_terminating, found.live.values()))

    def _forget(self, key: Key) -> None:
        self.damaged.discard(key)
        self._looked.pop(key, None)
        self._edits.pop(key, None)
        if self._unseen:
            self._unseen.discard(key)
