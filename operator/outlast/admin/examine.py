"""Reading an operand's health straight from its objects, trusting no status that an operator wrote."""

import time
from dataclasses import dataclass, replace
from typing import Literal

from outlast.admin.census import Subject, unless
from outlast.api import labels, objects
from outlast.api.objects import Key, Obj, Ref, annotation, dig, group_of, key_of, owner_of, ref_of, selects
from outlast.decisions.health.builtin import assess
from outlast.decisions.health.causes import cause, why_unbound
from outlast.decisions.operand import lingering
from outlast.kube import resources
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.lifecycle.surroundings import is_added
from outlast.manifests.ordering import is_teardown_hook
from outlast.rendering.generated import redact

State = Literal["Healthy", "Progressing", "Unhealthy", "Unknown"]
_WORST_FIRST: tuple[State, ...] = ("Unhealthy", "Progressing", "Unknown", "Healthy")
# With neither a record nor a status to name an operand's objects, these are what is looked for.
_LIKELY = (*resources.WORKLOADS, resources.JOBS, resources.SERVICES, resources.CLAIMS, resources.BUDGETS)


@dataclass(frozen=True)
class Seen:
    ref: Ref
    state: State
    message: str = ""  # what follows the object's name
    live: Obj | None = None
    gone: bool = False  # it is a Job that has ended, and was deleted since


@dataclass(frozen=True)
class Examination:
    seen: list[Seen]

    @property
    def worst(self) -> Seen | None:
        # A viewer may not read Secrets or roles, which have no health to speak of.
        telling = (each for each in self.seen if each.state != "Unknown" or each.ref.group_kind in objects.WITH_PODS)
        return min(telling, key=lambda each: _WORST_FIRST.index(each.state), default=None)

    @property
    def state(self) -> State:
        return self.worst.state if self.worst else "Unknown"

    @property
    def message(self) -> str:
        if self.worst is None:
            return "nothing is deployed" if not self.seen else "its objects cannot be read"
        return f"{self.worst.ref} {self.worst.message}" if self.worst.state != "Healthy" else ""


@dataclass(frozen=True)
class _Expected:
    api_version: str
    optional: bool = False  # its absence is no fault: a finished Job, a withdrawn budget
    ended: Obj | None = None  # a Job as it was recorded


class Examiner:
    """Lists each kind once, however many operands it is asked about."""

    def __init__(self, api: Api, *, cluster_wide: bool) -> None:
        self._api = api
        self._cluster_wide = cluster_wide
        self._labelled: dict[tuple[Resource, str], dict[Key, Obj] | None] = {}
        self._beside: dict[tuple[Resource, str], list[Obj] | None] = {}

    async def examine(self, subject: Subject) -> Examination:
        expected = await self._expected(subject)
        seen = [await self._see(subject.key, ref, each) for ref, each in expected.items()]
        sensitive = lingering.all_secrets(subject.record) if subject.record else []
        return Examination([replace(s, message=redact(s.message, sensitive)) for s in seen if s])

    async def beside(self, resource: Resource, namespace: str) -> list[Obj] | None:
        """List a kind in a namespace, whoever made the objects. Return None if the caller may not read them."""
        if (resource, namespace) not in self._beside:
            self._beside[resource, namespace] = await unless(403, self._api.list(resource, namespace))
        return self._beside[resource, namespace]

    async def pods_of(self, workload: Obj) -> list[Obj]:
        pods = await self.beside(resources.PODS, workload["metadata"]["namespace"]) or []
        return [pod for pod in pods if selects(dig(workload, "spec", "selector"), pod["metadata"].get("labels") or {})]

    async def _expected(self, subject: Subject) -> dict[Ref, _Expected]:
        if subject.record and (revision := subject.record.current):
            expected = {}
            for obj in (obj for obj in revision.objects if not is_teardown_hook(obj)):
                run = subject.record.jobs.get(annotation(obj, labels.DIGEST) or "")
                optional = is_added(obj) and objects.group_kind(obj) == objects.BUDGET
                ended = {**obj, "status": run.status} if run and run.outcome != "Retry" else None
                expected[ref_of(obj)] = _Expected(obj["apiVersion"], optional, ended)
            return expected
        if listed := dig(subject.operand, "status", "objects"):
            return {
                Ref(group_of(o["apiVersion"]), o["kind"], o.get("namespace", ""), o["name"]): _Expected(
                    o["apiVersion"], optional=o["kind"] in ("Job", "PodDisruptionBudget")
                )
                for o in listed
            }
        return {
            ref_of(obj): _Expected(resource.api_version)
            for resource in _LIKELY
            for obj in (await self._of_kind(resource, subject.key.namespace) or {}).values()
            if owner_of(obj) == subject.key
        }

    async def _of_kind(self, resource: Resource, namespace: str) -> dict[Key, Obj] | None:
        scope = "" if self._cluster_wide else namespace
        if (resource, scope) not in self._labelled:
            found = await unless(403, self._api.list(resource, scope, labels=labels.OPERAND))
            self._labelled[resource, scope] = None if found is None else {key_of(obj): obj for obj in found}
        return self._labelled[resource, scope]

    async def _see(self, key: Key, ref: Ref, expected: _Expected) -> Seen | None:
        try:
            resource = await self._api.discovery.any_version(expected.api_version, ref.kind)
            if resource is None:
                return Seen(ref, "Unhealthy", "is missing, and the cluster does not serve its kind")
            live = (await self._of_kind(resource, ref.namespace) or {}).get(Key(ref.namespace, ref.name))
            live = live or await self._api.get(resource, ref.namespace, ref.name)
        except ApiError as error:
            if error.code == 0:
                raise
            return Seen(ref, "Unknown", "is not yours to read" if error.code == 403 else f"cannot be read: {error}")
        if (judged := live or expected.ended) is None:
            return None if expected.optional else Seen(ref, "Unhealthy", "is missing")
        if live and owner_of(live) not in (None, key) and ref.group_kind != objects.CRD:  # a CRD may be shared
            return Seen(ref, "Unhealthy", f"belongs to Operand {owner_of(live)}")
        if live and expected.ended and annotation(live, labels.DIGEST) != annotation(expected.ended, labels.DIGEST):
            return Seen(
                ref,
                assess(expected.ended).state,
                "has run; the one that is there now is a rolled-back revision's",
                live,
                gone=True,
            )
        health = assess(judged)
        message = health.message.removeprefix(f"{ref} ")
        if live is None:
            return Seen(ref, health.state, f"{message or 'succeeded'}, and has been deleted", gone=True)
        if ref.group_kind == objects.CLAIM and dig(live, "status", "phase") in (None, "Pending"):
            unbound = why_unbound(await self._events_about([live]))
            return Seen(ref, unbound.state, unbound.message, live)
        if health.state != "Healthy" and ref.group_kind in objects.WITH_PODS:
            pods = [live] if ref.group_kind == objects.POD else await self.pods_of(live)
            if why := cause(pods, await self._events_about([live, *pods]), time.time()):
                state = "Unhealthy" if "Unhealthy" in (health.state, why.state) else health.state
                return Seen(ref, state, f"{message}; {why.message}", live)
        return Seen(ref, health.state, message, live)

    async def _events_about(self, involved: list[Obj]) -> list[Obj]:
        uids = {obj["metadata"]["uid"] for obj in involved}
        events = await self.beside(resources.EVENTS, involved[0]["metadata"]["namespace"]) or []
        return [event for event in events if dig(event, "involvedObject", "uid") in uids]
