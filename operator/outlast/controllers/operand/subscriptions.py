"""Watching the InstallPlans and ClusterServiceVersions of rendered OLM Subscriptions, and approving plans."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence

from outlast.api.objects import Key, Obj, dig, key_of, ref_of
from outlast.decisions.health import installplans
from outlast.decisions.health.verdict import Review
from outlast.kube.client import Api
from outlast.kube.informer import Informer
from outlast.kube.resources import Resource

log = logging.getLogger(__name__)

PLANS = Resource("operators.coreos.com", "v1alpha1", "installplans", "InstallPlan")
CSVS = Resource("operators.coreos.com", "v1alpha1", "clusterserviceversions", "ClusterServiceVersion")


class Subscriptions:
    """It watches only while some Operand has a Subscription, so a cluster without OLM is never asked for its kinds."""

    def __init__(self, api: Api, wake: Callable[[Key], None]) -> None:
        self._api = api
        self._wake = wake
        self._informers: tuple[Informer, Informer] | None = None
        self._namespaces: dict[Key, set[str]] = {}  # where each Operand's Subscriptions are
        self._plan_names: defaultdict[str, set[str]] = defaultdict(set)  # by namespace

    async def review(self, key: Key, subscriptions: list[Obj], approved: Sequence[str], *, act: bool) -> Review:
        """Raises ApiError when OLM's objects cannot be read. With `act`, it names the plans to approve."""
        if not subscriptions:
            self.forget(key)
            return Review(installplans.overall([]), [], {})
        self._namespaces[key] = {subscription["metadata"]["namespace"] for subscription in subscriptions}
        plans, csvs = await self._watching()
        conditions, health, to_approve = [], {}, {}
        shown: dict[Key, Obj] = {}
        for subscription in subscriptions:
            namespace = subscription["metadata"]["namespace"]
            verdict = installplans.judge(subscription, self._related(plans, subscription), approved, act=act)
            conditions.append(verdict.condition)
            if verdict.approve:
                to_approve[key_of(verdict.approve)] = verdict.approve
            shown |= {key_of(plan): installplans.plan_status(plan) for plan in self._related(plans, subscription)}
            csv = csvs.get(namespace, dig(subscription, "status", "installedCSV") or "")
            health[ref_of(subscription)] = installplans.subscription_health(subscription, csv)
        entries = [shown[plan] for plan in sorted(shown)]
        return Review(installplans.overall(conditions), entries, health, tuple(to_approve.values()))

    async def approve(self, key: Key, plan: Obj) -> None:
        """Conflicts if the plan is no longer the one that was reviewed."""
        patch = {"metadata": {"resourceVersion": plan["metadata"]["resourceVersion"]}, "spec": {"approved": True}}
        place, (plans, _) = key_of(plan), await self._watching()
        await plans.through(place, self._api.patch(PLANS, place.namespace, place.name, patch))
        log.info("%s: approved InstallPlan %s for %s", key, place, ", ".join(installplans.csv_names(plan)))

    def forget(self, key: Key) -> None:
        if self._namespaces.pop(key, None) is not None and not self._namespaces:
            self._stop()

    async def close(self) -> None:
        self._stop()

    def _stop(self) -> None:
        for informer in self._informers or ():
            informer.stop()
        self._informers = None
        self._plan_names.clear()

    async def _watching(self) -> tuple[Informer, Informer]:
        if self._informers is None:
            self._informers = (
                Informer(self._api, PLANS, self._changed, keep=_trim_plan).start(),
                # OLM copies a ClusterServiceVersion into every namespace that its operator serves.
                Informer(self._api, CSVS, self._changed, labels="!olm.copiedFrom", keep=_trim_csv).start(),
            )
        informers = self._informers
        for informer in informers:
            await informer.synced()
        return informers

    def _related(self, plans: Informer, subscription: Obj) -> list[Obj]:
        namespace = subscription["metadata"]["namespace"]
        nearby = [plan for name in self._plan_names.get(namespace, ()) if (plan := plans.get(namespace, name))]
        return installplans.related(subscription, nearby)

    def _changed(self, old: Obj | None, new: Obj | None) -> None:
        subject = new or old
        if subject is None:
            return
        namespace, name = key_of(subject)
        if subject["kind"] == PLANS.kind and new:
            self._plan_names[namespace].add(name)
        elif subject["kind"] == PLANS.kind:
            self._plan_names[namespace].discard(name)
            if not self._plan_names[namespace]:
                del self._plan_names[namespace]
        for key, namespaces in self._namespaces.items():
            if namespace in namespaces:
                self._wake(key)


def _trim(obj: Obj, *status: str) -> Obj:
    """Both kinds embed whole manifests, and run to hundreds of KiB."""
    metadata = ("name", "namespace", "resourceVersion", "ownerReferences", "deletionTimestamp")
    return {
        "kind": obj["kind"],
        "metadata": {key: obj["metadata"][key] for key in metadata if key in obj["metadata"]},
        "status": {key: dig(obj, "status", key) for key in status},
    }


def _trim_plan(plan: Obj) -> Obj:
    return {**_trim(plan, "phase", "message", "conditions"), "spec": plan.get("spec")}


def _trim_csv(csv: Obj) -> Obj:
    return _trim(csv, "phase", "message")
