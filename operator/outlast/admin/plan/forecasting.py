"""Asking the operator's own decision, for each Operand that a change would reach, and dry-running the answer."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from outlast.admin.census import Subject, open_site, unless
from outlast.admin.diff import Difference, compare
from outlast.admin.foresight import PatientWorld
from outlast.admin.plan.grouping import Forecast, Outcome
from outlast.admin.plan.snapshot import ListedSurroundings, ListedView
from outlast.admin.plan.wording import lines_of
from outlast.api import labels
from outlast.api.errors import OutlastError, Refused, RolledBack, StepError
from outlast.api.objects import Key, Obj, condition_of, dig, key_of, label, owner_of, ref_of
from outlast.api.operand import OperandSpec
from outlast.api.record import Record
from outlast.api.template import TemplateSpec
from outlast.decisions.hooks.runs import still_to_run
from outlast.decisions.operand.proposals import Offer
from outlast.decisions.operand.revisions import mirrored, redact
from outlast.decisions.operand.status import errors_of
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.lifecycle.choosing import foresee
from outlast.lifecycle.site import Site
from outlast.records.blobs import Unreadable
from outlast.records.store import Slot, Store
from outlast.sandbox.pool import Sandbox

Progress = Callable[[int, int], None]  # how many are done, of how many

_AT_ONCE = 16


@dataclass(frozen=True)
class SharedWorld(PatientWorld):
    """A PatientWorld for many Operands, in which each template is hashed and read only once."""

    offers: dict[str, Offer] = field(default_factory=dict)
    specs: dict[str, asyncio.Future[TemplateSpec]] = field(default_factory=dict)

    def offer(self, record: Record, package: str, template: str) -> Offer:
        if template not in self.offers:
            self.offers[template] = super().offer(record, package, template)
        return self.offers[template]

    async def template(self, offer: Offer) -> TemplateSpec:
        if offer.digest not in self.specs:
            self.specs[offer.digest] = asyncio.ensure_future(super().template(offer))
        return await self.specs[offer.digest]


@dataclass(frozen=True)
class Case:
    """An Operand that the change would reach."""

    operand: Obj
    world: SharedWorld
    version: str  # the one that it would run
    is_approved: bool = True


async def forecast(
    api: Api, sandbox: Sandbox, operands: Mapping[Key, Obj], cases: Sequence[Case], progress: Progress
) -> list[Forecast]:
    """Say what would happen in each case, and write nothing. `operands` are all of the cluster's."""
    keys = {key_of(case.operand) for case in cases}
    sandbox.warm()
    slots = {slot.key: slot for slot in await unless(403, Store(api).slots()) or () if slot.key in keys}
    view, around = ListedView(api, lambda obj: owner_of(obj) in keys), ListedSurroundings(api, operands)
    found: list[Forecast] = []

    async def one(case: Case) -> None:
        key, wave = key_of(case.operand), label(case.operand, labels.WAVE) or "0"
        try:
            site = replace(await _site(api, case, slots.pop(key, None)), view=view, around=around)
            result = await _foresee(site, case, sandbox)
        except Unreadable as error:
            result = Forecast(key, "fail", (str(error),))
        found.append(replace(result, wave=int(wave) if wave.isdigit() else 0))
        progress(len(found), len(cases))

    await _for_each(one, cases)
    return found


async def _for_each(work: Callable[[Case], Awaitable[None]], cases: Iterable[Case]) -> None:
    left = iter(cases)

    async def worker() -> None:
        for case in left:
            await work(case)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(worker())
    except* OutlastError as errors:
        raise errors.exceptions[0] from None


async def _site(api: Api, case: Case, slot: Slot | None) -> Site:
    """The Operand's Site, as if it were pinned to the version, had approved it, and were not suspended."""
    subject = Subject(key_of(case.operand), case.operand, slot, await slot.load() if slot else None)
    site = await open_site(api, subject)
    terms = {"version": case.version, "approved_versions": [], "suspend": False}
    spec = OperandSpec.stored(case.operand["spec"]).model_copy(update=terms)
    return replace(site, record=mirrored(site.record, case.operand, 0), spec=spec)


async def _foresee(site: Site, case: Case, sandbox: Sandbox) -> Forecast:
    site, seen = await foresee(site, case.operand, case.world, sandbox)
    if error := next(errors_of(seen), None):
        return _failure(site, case, error)
    revision, run = seen.record.current, seen.record.hook_run
    assert revision
    try:
        differences = await compare(site, revision, everything=False)
    except StepError as refusal:
        return _failure(site, case, refusal)
    if not case.is_approved:
        return Forecast(site.key, "approval")
    lines = [line for difference in differences for line in lines_of(difference)]
    for event, hooks in (still_to_run(run, revision) if run and run is not site.record.hook_run else {}).items():
        lines += (f"{hook.manifest['kind']} {ref_of(hook.manifest).name} runs as a {event} hook" for hook in hooks)
    outcome: Outcome = "unchanged" if not lines else "suspended" if case.operand["spec"].get("suspend") else "change"
    restarts = sum([await _pods(site, each) for each in differences if each.restarts])
    return Forecast(site.key, outcome, tuple(lines), restarts)


def _failure(site: Site, case: Case, error: StepError) -> Forecast:
    """The forecast for an error. One that says nothing about the change, such as a lack of rights, is raised."""
    if isinstance(error, Refused) and error.denied:
        raise ApiError(403, f"the dry runs are made as you, and you may not make this one: {error}")
    if isinstance(error, Refused) and error.transient:
        raise OutlastError(f"the API server could not try {site.key}: {error}")
    message = redact(site.record, str(error)).removeprefix(f"the values do not fit {case.version}: ")
    is_known = dig(condition_of(case.operand, "Ready"), "message") == message
    is_known = is_known and dig(case.operand, "status", "installedVersion") == case.version
    return Forecast(site.key, "held" if isinstance(error, RolledBack) or is_known else "fail", (message,))


async def _pods(site: Site, difference: Difference) -> int:
    assert difference.before
    if (replicas := dig(difference.before, "spec", "replicas")) is not None:
        return int(replicas)
    return int(dig(await site.find(difference.before), "status", "currentNumberScheduled") or 0)
