"""The operator's watched view of the cluster, and whom each change wakes."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from outlast.api import labels
from outlast.api.errors import RecordLost
from outlast.api.objects import Key, Obj, Ref, has_finalizer, is_terminating, key_of, owner_of, ref_of
from outlast.api.operand import ValueSource
from outlast.controllers.interests import Interests
from outlast.decisions import outputs
from outlast.decisions.handover import has_let_go
from outlast.kube import resources
from outlast.kube.client import Api
from outlast.kube.informer import Informer
from outlast.kube.mirror import Mirror
from outlast.lifecycle.surroundings import CONFIG, Surroundings, is_added, scale_target
from outlast.records import archive, store
from outlast.rendering.request import SourcedValue

KINDS = "kinds"  # the topic of an Operand that waits for a kind to be served
_DISCOVERY_LAG = 0.3


class Wake(Protocol):
    def __call__(self, key: Key, *, urgent: bool = False) -> None: ...


class Caches:
    def __init__(self, api: Api, wake: Wake) -> None:
        self.api = api
        self._wake = wake
        self._rediscovery: asyncio.TimerHandle | None = None
        self.interests = Interests(wake)
        self.mirror = Mirror(api, self._managed_changed, lambda key: self.operands.version(key) is not None)
        self.operands = Informer(api, resources.OPERANDS, self._operand_changed)
        self.held: dict[Key, dict[Ref, Obj]] = {}  # deleted workloads that our finalizer holds, by owner
        self.autoscaled: Counter[Ref] = Counter()
        self.budgets: dict[str, dict[str, Obj]] = {}  # by namespace and name

        state = labels.STATE_NAMESPACE
        self.records = Informer(
            api, resources.SECRETS, self._record_changed, namespace=state, labels=store.SELECTOR, keep=store.trimmed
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
            kind: Informer(api, resource, self._config_changed, labels=f"{labels.WATCH}=true")
            for kind, resource in CONFIG.items()
        }
        self._informers = [
            self.operands,
            self.records,
            copies,
            *self.config.values(),
            Informer(api, resources.AUTOSCALERS, self._autoscaler_changed, keep=_only("scaleTargetRef")),
            Informer(api, resources.BUDGETS, self._budget_changed, keep=_foreign_budget),
        ]

    async def start(self) -> None:
        """Start the caches, and return when each is complete.

        Workloads are always watched, because those of an orphan may still hold our finalizer.
        """
        started = [*(informer.start() for informer in self._informers), *map(self.mirror.watch, resources.WORKLOADS)]
        for informer in started:
            await informer.listed()

    def stop(self) -> None:
        self.mirror.stop()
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
        before, after = old and owner_of(old), new and owner_of(new)
        if before and self.held.get(before, {}).pop(ref, None) and not self.held[before]:
            del self.held[before]
        if new and after and is_terminating(new) and has_finalizer(new):
            self.held.setdefault(after, {})[ref] = new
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
        namespace, name = key_of(_either(old, new))
        nearby = self.budgets.setdefault(namespace, {})
        if new:
            nearby[name] = new
        else:
            nearby.pop(name, None)
        if not nearby:
            del self.budgets[namespace]
        if not (old and new and old["spec"] == new["spec"]):
            self.interests.changed(("budgets", namespace))


class CachedSurroundings(Surroundings):
    """Answers from the caches, and has the Operand woken when an answer changes."""

    def __init__(self, caches: Caches, key: Key) -> None:
        super().__init__(caches.api)
        self._caches = caches
        self._key = key
        self._owners: dict[Key, Obj | None] = {}

    def has_let_go(self, owner: Key, live: Obj) -> bool:
        self._caches.interests.note(self._key, ("operand", owner))
        # A pass gets one answer, or it could adopt a Secret from which its render took no password.
        if owner not in self._owners:
            self._owners[owner] = self._caches.operands.get(*owner)
        return has_let_go(self._owners[owner], live)

    async def config(self, ref: Ref) -> Obj | None:
        self._caches.interests.note(self._key, ref)
        return self._caches.config[ref.kind].get(ref.namespace, ref.name)

    async def output(self, namespace: str, source: ValueSource) -> SourcedValue:
        producer, record = Key(namespace, source.name), None
        self._caches.interests.note(self._key, ("operand", producer))
        with suppress(RecordLost):  # the producer reports that, and is not Ready
            record = await (await self._caches.store.slot(producer)).load()
        return outputs.take(source, self._caches.operands.get(*producer), record)

    async def is_autoscaled(self, ref: Ref) -> bool:
        self._caches.interests.note(self._key, ref)
        return ref in self._caches.autoscaled

    async def budgets(self, namespace: str) -> list[Obj]:
        self._caches.interests.note(self._key, ("budgets", namespace))
        return list(self._caches.budgets.get(namespace, {}).values())


def _either(old: Obj | None, new: Obj | None) -> Obj:
    obj = new or old
    assert obj is not None
    return obj


def _is_edit(old: Obj, new: Obj) -> bool:
    """Say whether more changed than the status. An edit is repaired at once; a new status can wait its turn."""

    def parts(obj: Obj) -> list[object]:
        body = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
        return [body, *(obj["metadata"].get(key) for key in ("labels", "deletionTimestamp", "finalizers"))]

    return parts(old) != parts(new)


def _only(field: str) -> Callable[[Obj], Obj]:
    def trim(obj: Obj) -> Obj:
        metadata = {key: obj["metadata"].get(key) for key in ("name", "namespace", "labels")}
        return {**obj, "metadata": metadata, "spec": {field: obj.get("spec", {}).get(field)}, "status": None}

    return trim


def _foreign_budget(budget: Obj) -> Obj | None:
    return None if is_added(budget) else _only("selector")(budget)
