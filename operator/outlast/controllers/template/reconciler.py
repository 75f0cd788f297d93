"""The reconciler of OperandTemplates. It takes a package at a time, since a rollout concerns all its versions."""

import asyncio
import time

from outlast.api import conditions
from outlast.api.conditions import Condition, Report
from outlast.api.errors import InvalidTemplate
from outlast.api.objects import Obj, condition_of
from outlast.api.times import timestamp
from outlast.controllers.caches import Caches
from outlast.controllers.catalog import Catalog
from outlast.controllers.status import write_status
from outlast.decisions.fleet import Fleet, rollout_token
from outlast.decisions.rollout import Plan
from outlast.kube.resources import TEMPLATES
from outlast.records import archive, charts, store
from outlast.sandbox.pool import Sandbox
from outlast.turns.turn import checkpoint

_COUNTS = ("updated", "updating", "waiting", "failed")
_NOBODY = Plan([], halted=False, updated=0, updating=0, waiting=0, failed=0)
_BETWEEN_COUNTS = 1.0  # a rollout's progress is written no more often than this
_INCOMPLETE = "ChartIncomplete"
_LOOK_FOR_PARTS = 10.0  # nothing watches the parts of a chart
_CHECKS_A_PASS = 8  # so that a thousand new versions hold up no rollout


def _is_incomplete(template: Obj) -> bool:
    return (condition_of(template, "Valid") or {}).get("reason") == _INCOMPLETE


class TemplateReconciler:
    def __init__(self, caches: Caches, catalog: Catalog, fleet: Fleet, sandbox: Sandbox) -> None:
        self._caches = caches
        self._catalog = catalog
        self._fleet = fleet
        self._sandbox = sandbox
        self._counted: dict[str, float] = {}
        self._tidying = asyncio.Lock()

    async def reconcile(self, package: str) -> float | None:
        for _ in self._fleet.prepare(package):
            await checkpoint()
        granted = self._fleet.plan(package, time.time()) if self._fleet.may_plan(package, time.time()) else None
        plans = granted if self._fleet.is_complete else None
        pause = self._counted.get(package, 0) + _BETWEEN_COUNTS - time.monotonic()
        later, checks = None, 0
        for name in [template["metadata"]["name"] for template in self._catalog.templates(package)]:
            template = self._catalog.latest(package, name)
            if template is None:
                continue
            shown = template.get("status", {})
            checked = shown.get("observedGeneration") == template["metadata"]["generation"]
            if not checked and (checks := checks + 1) > _CHECKS_A_PASS:
                return 0
            if checked and _is_incomplete(template):
                checked = (await self._validity(template)).reason == _INCOMPLETE
            facts = self._facts(template, None if plans is None else plans.get(name, _NOBODY))
            changed = {field for field, value in facts.items() if shown.get(field) != value}
            if checked and changed and changed <= set(_COUNTS) and pause > 0:
                later = pause
            elif changed or not checked:
                await self._write(template, facts, checked)
                self._counted[package] = time.monotonic()
            if self._caches.archive.holds(template["digest"]):
                await self._caches.archive.keep(template["digest"], template, self._catalog.fetch)
        await self._catalog.departures.archive(package, self._caches.archive, self._catalog.digests)
        if not self._catalog.templates(package):
            self._counted.pop(package, None)
        await self._tidy_archive()
        return later or (_LOOK_FOR_PARTS if any(map(_is_incomplete, self._catalog.templates(package))) else None)

    def _facts(self, template: Obj, plan: Plan | None) -> Obj:
        """Count the Operands of a rollout, for the template's status.

        Until every Operand has been heard from, the counts stay as the last leader left them.
        """
        shown = template.get("status", {})
        counts = {field: shown.get(field) if plan is None else getattr(plan, field) for field in _COUNTS}
        halted = self._fleet.is_halted(template) if plan is None else plan.halted
        return {**counts, "halted": halted, "lastHandledReconcileAt": rollout_token(template) or None}

    async def _write(self, template: Obj, facts: Obj, checked: bool) -> None:
        generation = template["metadata"]["generation"]
        report = Report(conditions.TEMPLATE, template.get("status", {}).get("conditions", ()))
        if checked and condition_of(template, "Valid"):
            report.keep("Valid")
        else:
            report.add(await self._validity(template))
        success = (
            "it is withdrawn, so it is not offered" if template["spec"].get("withdrawn") else "Operands can use it"
        )
        summary = report.summarise(generation, timestamp(time.time()), success)
        status = {"observedGeneration": generation, **facts, "conditions": summary}
        await self._catalog.through(template, write_status(self._caches.api, TEMPLATES, template, status))

    async def _validity(self, template: Obj) -> Condition:
        try:
            await self._sandbox.check(await self._catalog.spec(template))
        except InvalidTemplate as error:
            return Condition("Valid", "False", error.reason, str(error))
        except charts.PartMissing as error:
            return Condition("Valid", "False", _INCOMPLETE, str(error))
        return Condition("Valid", "True")

    async def _tidy_archive(self) -> None:
        """Delete each archived copy whose template has left the cluster and which no record names."""
        published = self._catalog.digests()
        copies = self._caches.archive.copies(besides=published)
        if copies and self._catalog.template_cache.error is None and not self._tidying.locked():
            async with self._tidying:
                needed = {digest for secret in self._caches.records for digest in store.templates_used(secret)}
                await archive.tidy(self._caches.api, copies, needed)
