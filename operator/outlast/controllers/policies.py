"""The cluster's OperandPolicies, and the labels of namespaces, by which they may select."""

import asyncio
import time
from collections.abc import Callable, Mapping

from outlast.api.objects import Obj
from outlast.api.record import Record
from outlast.controllers.caches import Caches
from outlast.decisions.policies.book import PolicyBook
from outlast.decisions.policies.view import PolicyView
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.informer import Informer
from outlast.kube.resources import NAMESPACES, POLICIES


class PolicyCache:
    def __init__(self, api: Api, caches: Caches, book: PolicyBook, review: Callable[[str], None]) -> None:
        self.book = book
        self.informer = Informer(api, POLICIES, self._policy_changed)
        self._caches = caches
        self._review = review
        self._namespaces: Informer | None = None  # watched from the first policy that has a selector

    async def start(self) -> None:
        """Call once the Operands are listed. An upgrade may have brought neither the CRD nor the right to read it."""
        self.informer.start()
        while True:
            try:
                return await self.informer.synced()
            except ApiError as error:
                if error.unserved or error.code == 403:
                    return None
            await asyncio.sleep(0.2)

    def stop(self) -> None:
        self.informer.stop()
        if self._namespaces:
            self._namespaces.stop()

    async def view(self, record: Record, shown: Obj) -> PolicyView:
        """The Operand is woken when the answer changes."""
        namespace_labels: Mapping[str, str] = {}
        if any(policy.needs_labels for policy in self.book.present.values()):
            self._caches.interests.note(record.key, ("labels", record.namespace))
            namespace_labels = await self.labels_of(record.namespace)
        return self.book.view(record, shown, namespace_labels, time.time())

    async def labels_of(self, namespace: str) -> Mapping[str, str]:
        if self._namespaces is None:
            api = self._caches.api
            self._namespaces = Informer(api, NAMESPACES, self._relabelled, metadata_only=True, keep=_labels).start()
        found = self._namespaces.get("", namespace)
        found = found or await self._caches.api.get(NAMESPACES, "", namespace, metadata_only=True)
        return (found["metadata"].get("labels") or {}) if found else {}

    def _policy_changed(self, old: Obj | None, new: Obj | None) -> None:
        if new:
            self.book.put(new)
            self._review(new["metadata"]["name"])
        elif old:
            self.book.remove(old["metadata"]["name"])

    def _relabelled(self, old: Obj | None, new: Obj | None) -> None:
        if new and old != new:
            self._caches.interests.changed(("labels", new["metadata"]["name"]))


def _labels(namespace: Obj) -> Obj:
    return {"metadata": {part: namespace["metadata"].get(part) for part in ("name", "labels")}}
