"""The reconciler of OperandPolicies: it paces their changes, reports them, and tells a deletion from an uninstall."""

import time

from outlast.api.objects import Key, Obj
from outlast.api.times import epoch_of
from outlast.controllers.policies import PolicyCache
from outlast.controllers.status import write_status
from outlast.decisions.policies.status import policy_status
from outlast.kube.client import Api
from outlast.kube.definitions import standing_crd
from outlast.kube.resources import OPERANDS, POLICIES

_BETWEEN_COUNTS = 1.0  # a rollout's progress is written no more often than this
_LOOK_AGAIN = 10.0


class PolicyReconciler:
    def __init__(self, api: Api, policies: PolicyCache) -> None:
        self._api = api
        self._policies = policies
        self._written: dict[str, float] = {}

    async def reconcile(self, name: str) -> float | None:
        """Returns the seconds until the next pass is due."""
        book, now = self._policies.book, time.time()
        if (pause := book.doubted_for(name, now)) is not None:
            return pause or await self._ask_why_missing(name)
        progress, policy, live = book.plan(name, now), book.present.get(name), self._policies.informer.get("", name)
        if policy is None or live is None:
            self._written.pop(name, None)
            return None
        shown = live.get("status") or {}
        status = policy_status(policy, progress, shown, now)
        if status is None or status.wire() == shown:
            return None
        pause = self._written.get(name, 0) + _BETWEEN_COUNTS - time.monotonic()
        if pause > 0 and _verdict(status.wire()) == _verdict(shown):
            return pause
        self._written[name] = time.monotonic()
        await self._policies.informer.through(Key("", name), write_status(self._api, POLICIES, live, status.wire()))
        return None

    async def _ask_why_missing(self, name: str) -> float | None:
        # In this order: a CRD shows its deletion before its resources do.
        if self._policies.informer.error or await self._api.get(POLICIES, "", name, metadata_only=True):
            return _LOOK_AGAIN
        own, of_operands = [await standing_crd(self._api, kind) for kind in (POLICIES, OPERANDS)]
        if own is None or of_operands is None:
            return _LOOK_AGAIN
        self._policies.book.confirm(name, epoch_of(own["metadata"]["creationTimestamp"]))
        return None


def _verdict(status: Obj) -> list[object]:
    reasons = [(c["type"], c["reason"]) for c in status.get("conditions", ())]
    return [status.get("observedGeneration"), status.get("lastHandledReconcileAt"), reasons]
