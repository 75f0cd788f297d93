"""The operator's watched view of the cluster, and whom each change wakes."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import orjson

from outlast.api import labels, limits
from outlast.api.errors import RecordLost
from outlast.api.objects import (
    Key,
    Obj,
    Ref,
    annotation,
    has_finalizer,
    is_terminating,
    key_of,
    label,
    owner_of,
    ref_of,
)
from outlast.api.operand import ValueSource
from outlast.api.record import Record
from outlast.controllers import stubs
from outlast.controllers.interests import Interests
from outlast.controllers.roster import Roster
from outlast.decisions import outputs, quota
from outlast.decisions.budgets import BudgetIndex, labels_to_search
from outlast.decisions.handover import has_let_go
from outlast.kube import resources
from outlast.kube.client import Api
from outlast.kube.informer import Informer, without_managed_fields
from outlast.kube.mirror import Mirror
from outlast.kube.shelf import Bounds, Space
from outlast.lifecycle.surroundings import CONFIG, Surroundings, is_added, scale_target
from outlast.records import archive, blobs, store
from outlast.rendering.request import SourcedValue
from outlast.turns.turn import checkpoint

KINDS = "kinds"  # the topic of an Operand that waits for a kind to be served
_DISCOVERY_LAG = 0.3
_FIRST_WRITERS_BYTES = 4 * limits.KIB
_REVISION = "deployment.kubernetes.io/revision"
_NOWHERE: frozenset[str] = frozenset()


class Wake(Protocol):
    def __call__(self, key: Key, *, urgent: bool = False) -> None: ...


class Caches:
    def __init__(self, api: Api, wake: Wake) -> None:
        self.api = api
        self._wake = wake
        self._rediscovery: asyncio.TimerHandle | None = None
        self.interests = Interests(wake)
        self.roster = Roster(wake, self.interests, lambda: self.operands.list_again())
        room = Space(limits.HELD_NAMESPACE_BYTES, limits.HELD_BYTES)
        labelled = Bounds(room, stubs.of_object, for_notes(), packs=True, is_likely=self._is_likely_used)
        self.mirror = Mirror(api, self._managed_changed, self._exists, labelled)
        self.operands = Informer(
            api,
            resources.OPERANDS,
            self._operand_changed,
            keep=self._kept_of,
            bounds=Bounds(room, stubs.of_operand, packs=True),
            index=self.roster.operand_is,
        )
        self._reach: dict[Key, frozenset[str]] = {}  # the other namespaces in which a record has objects
        self.held: dict[Key, dict[Ref, Obj]] = {}  # deleted workloads that our finalizer holds, by owner
        self._holders: dict[Ref, Key] = {}
        self.autoscaled: Counter[Ref] = Counter()
        self.budgets = BudgetIndex()

        state = labels.STATE_NAMESPACE
        self.records = Informer(
            api,
            resources.SECRETS,
            self._record_changed,
            namespace=state,
            labels=store.SELECTOR,
            keep=store.trimmed,
            bounds=Bounds(room, stubs.of_record, packs=True, payer=lambda key: store.key_in(key.name).namespace),
            index=lambda key, secret: self.roster.record_is(
                store.key_in(key.name), blobs.size(secret) if secret else None
            ),
        )
        copies = Informer(
            api,
            resources.SECRETS,
            namespace=state,
            labels=archive.SELECTOR,
            metadata_only=True,
            keep=archive.metadata_alone,
        )
        self.store = store.Store(api, self.records)
        self.archive = archive.Archive(api, copies)
        self.config = {
            kind: Informer(api, resource, self._config_changed, labels=f"{labels.WATCH}=true", bounds=labelled)
            for kind, resource in CONFIG.items()
        }
        self._informers = [
            self.operands,
            self.records,
            copies,
            *self.config.values(),
            Informer(
                api,
                resources.AUTOSCALERS,
                self._autoscaler_changed,
                keep=_only("scaleTargetRef"),
                bounds=Bounds(for_notes()),
            ),
            Informer(api, resources.BUDGETS, self._budget_changed, keep=_foreign_budget, bounds=Bounds(for_notes())),
            Informer(api, resources.NAMESPACES, self._limits_changed, metadata_only=True, keep=_stated_limits),
        ]

    async def start(self) -> None:
        """Start the caches, and return when each is complete.

        Workloads are always watched, because those of an orphan may still hold our finalizer.
        """
        started = [*(informer.start() for informer in self._informers), *map(self.mirror.watch, resources.WORKLOADS)]
        for informer in started:
            await informer.listed()
        await self.roster.graphs.catch_up()

    def informers(self) -> list[Informer]:
        return [*self._informers, *self.mirror.informers()]

    def stop(self) -> None:
        self.mirror.stop()
        self.roster.graphs.stop()
        for informer in self._informers:
            informer.stop()

    def kinds_changed(self) -> None:
        """Discovery learns of a change a moment after a watch does. A kind that is missed meanwhile is asked for."""
        if self._rediscovery:
            self._rediscovery.cancel()
        self._rediscovery = asyncio.get_running_loop().call_later(_DISCOVERY_LAG, self._rediscover)

    def _rediscover(self) -> None:
        self.api.discovery.invalidate()
        self.mirror.drop_unserved()
        self.interests.changed(KINDS)

    def note_reach(self, key: Key, record: Record | None) -> None:
        """Say what a record lists, before any of it is applied. With None, that is no longer known."""
        if record is None:
            self._reach.pop(key, None)
        else:
            others = frozenset(Ref.from_id(id).namespace for id in record.inventory) - {"", key.namespace}
            self._reach[key] = others or _NOWHERE

    def _exists(self, key: Key) -> bool:
        return self.operands.version(key) is not None

    def _owner_of(self, obj: Obj | None) -> Key | None:
        """Who hears of a labelled object. A forged label must not make work for another namespace."""
        if obj is None or (owner := owner_of(obj)) is None:
            return None
        namespace = key_of(obj).namespace
        if namespace in ("", owner.namespace) or not (self.operands.has_listed and self.records.has_listed):
            return owner
        if self._exists(owner) and self.roster.is_recorded(owner) and namespace in self._reach.get(owner, (namespace,)):
            return owner
        return Key(namespace, "")  # no Operand has this name, so its pass only drops our finalizer

    def _is_likely_used(self, obj: Obj, size: int) -> bool:
        """Whether to hold all of a labelled object before any pass has asked for it."""
        if not key_of(obj).namespace:
            return True
        owner = self._owner_of(obj)
        is_claimed = owner is not None and (self._exists(owner) or not self.operands.has_listed)
        return size <= limits.HELD_UNUSED_BYTES and (is_claimed or label(obj, labels.WATCH) == "true")

    def _kept_of(self, operand: Obj) -> Obj | None:
        may_have_record = has_finalizer(operand) and not self.records.has_listed
        return _with_first_writers(operand) if may_have_record or not self.roster.passes_over(operand) else None

    def _operand_changed(self, old: Obj | None, new: Obj | None) -> None:
        key = key_of(_either(old, new))
        if new is None:
            self.mirror.forget(key)
        self._wake(key)
        self.interests.changed(("operand", key))

    def _record_changed(self, old: Obj | None, new: Obj | None) -> None:
        self._wake(store.record_key(_either(old, new)))

    def _managed_changed(self, old: Obj | None, new: Obj | None) -> None:
        ref = ref_of(_either(old, new))
        before, after = self._owner_of(old), self._owner_of(new)
        if (holder := self._holders.pop(ref, None)) and self.held[holder].pop(ref) and not self.held[holder]:
            del self.held[holder]
        if new and after and is_terminating(new) and has_finalizer(new):
            self._holders[ref], self.held.setdefault(after, {})[ref] = after, stubs.of_object(new)
        for owner in {before, after}:
            if owner:
                self._wake(owner, urgent=old is not None and (new is None or _is_edit(old, new)))

    def _config_changed(self, old: Obj | None, new: Obj | None) -> None:
        self.interests.changed(ref_of(_either(old, new)))

    def _autoscaler_changed(self, old: Obj | None, new: Obj | None) -> None:
        before, after = old and scale_target(old), new and scale_target(new)
        if before == after:
            return
        for target, step in ((before, -1), (after, 1)):
            if target:
                self.autoscaled[target] += step
                if not self.autoscaled[target]:
                    del self.autoscaled[target]
                self.interests.changed(target)

    def _budget_changed(self, old: Obj | None, new: Obj | None) -> None:
        if old == new:
            return
        key = key_of(_either(old, new))
        filed = [self.budgets.remove(key)] if old else []
        filed += [self.budgets.add(new)] if new else []
        self.interests.changed(("budgets", key.namespace))
        for each in filed:
            self.interests.changed(("budgets", key.namespace, each))

    def _limits_changed(self, old: Obj | None, new: Obj | None) -> None:
        if old != new:
            self.roster.namespace_is(_either(old, new)["metadata"]["name"], new)


class CachedSurroundings(Surroundings):
    """Answers from the caches, and has the Operand woken when an answer changes."""

    def __init__(self, caches: Caches, key: Key) -> None:
        super().__init__(caches.api)
        self._caches = caches
        self._key = key
        self._owners: dict[Key, Obj | None] = {}
        # The last that were read, since several entries of valuesFrom often name one source.
        self._config: tuple[Ref, Obj | None] | None = None
        self._producer: tuple[Key, Obj | None, Record | None] | None = None

    def has_let_go(self, owner: Key, live: Obj) -> bool:
        self._caches.interests.note(self._key, ("operand", owner))
        # A pass gets one answer, or it could adopt a Secret from which its render took no password.
        if owner not in self._owners:
            self._owners[owner] = self._caches.operands.get(*owner)
        return has_let_go(self._owners[owner], live)

    async def config(self, ref: Ref) -> Obj | None:
        self._caches.interests.note(self._key, ref)
        if self._config is None or self._config[0] != ref:
            await checkpoint()
            found = await self._caches.config[ref.kind].fetch(ref.namespace, ref.name)
            self._config = ref, found if found and label(found, labels.WATCH) == "true" else None
        return self._config[1]

    async def output(self, namespace: str, source: ValueSource) -> SourcedValue:
        producer, record = Key(namespace, source.name), None
        self._caches.interests.note(self._key, ("operand", producer))
        if self._producer is None or self._producer[0] != producer:
            with suppress(RecordLost):  # the producer reports that, and is not Ready
                record = await (await self._caches.store.slot(producer)).load()
            self._producer = producer, self._caches.operands.get(*producer), record
        return outputs.take(source, *self._producer[1:])

    async def is_autoscaled(self, ref: Ref) -> bool:
        self._caches.interests.note(self._key, ref)
        return ref in self._caches.autoscaled

    async def budgets_near(self, namespace: str, pods: Callable[[], list[dict[str, str]]]) -> list[Obj]:
        if not self._caches.budgets.has_any(namespace):
            self._caches.interests.note(self._key, ("budgets", namespace))
            return []
        searched = labels_to_search(pods())
        for each in searched:
            self._caches.interests.note(self._key, ("budgets", namespace, each))
        return self._caches.budgets.under(namespace, searched)


def for_notes() -> Space:
    """An allowance for stubs, or for objects of which only a few fields are kept."""
    return Space(limits.NOTED_NAMESPACE_BYTES, limits.NOTED_BYTES)


def _either(old: Obj | None, new: Obj | None) -> Obj:
    obj = new or old
    assert obj is not None
    return obj


def _with_first_writers(operand: Obj) -> Obj:
    """Keep a new Operand's managedFields if they are small, which saves its first revision a read."""
    is_new = not has_finalizer(operand)
    is_kept = is_new and len(orjson.dumps(operand["metadata"].get("managedFields"))) <= _FIRST_WRITERS_BYTES
    return operand if is_kept else without_managed_fields(operand)


def _is_edit(old: Obj, new: Obj) -> bool:
    """Say whether more changed than the status. An edit is repaired at once; a new status can wait its turn."""

    def parts(obj: Obj) -> list[object]:
        body = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
        return [body, *(obj["metadata"].get(key) for key in ("labels", "deletionTimestamp", "finalizers"))]

    if stubs.is_stub(old):
        same = "generation" in old["metadata"] and old["metadata"]["generation"] == new["metadata"].get("generation")
        return not same or is_terminating(old) != is_terminating(new)
    # Kubernetes adds annotations of its own, and then changes them.
    lost = (old["metadata"].get("annotations") or {}).items() - (new["metadata"].get("annotations") or {}).items()
    return parts(old) != parts(new) or any(name != _REVISION for name, _ in lost)


def _only(field: str) -> Callable[[Obj], Obj]:
    def trim(obj: Obj) -> Obj:
        owner = owner_of(obj)
        metadata = {**key_of(obj)._asdict(), "labels": labels.owner_labels(*owner) if owner else None}
        return {**obj, "metadata": metadata, "spec": {field: obj.get("spec", {}).get(field)}, "status": None}

    return trim


def _stated_limits(namespace: Obj) -> Obj | None:
    stated = {name: value for name in quota.ANNOTATIONS if (value := annotation(namespace, name)) is not None}
    return {"metadata": {"name": namespace["metadata"]["name"], "annotations": stated}} if stated else None


def _foreign_budget(budget: Obj) -> Obj | None:
    return None if is_added(budget) else _only("selector")(budget)
