"""Judging an Operand's objects: built-in health, what their pods say, OLM's verdict, and the condition rules."""

import time
from dataclasses import dataclass, field, replace

from outlast.api.conditions import Condition
from outlast.api.limits import MIB
from outlast.api.objects import JOB, SUBSCRIPTION, WITH_PODS, Key, Obj, Ref, as_shown, digest
from outlast.api.record import Revision
from outlast.api.rules import ConditionRule
from outlast.api.times import seconds
from outlast.controllers.operand.pods import Pods
from outlast.controllers.operand.readings import Readings
from outlast.controllers.operand.results import Results
from outlast.controllers.operand.subscriptions import Subscriptions
from outlast.decisions.health import rules as policy
from outlast.decisions.health.builtin import HEALTHY, Health, assess, awaiting_status, is_available, job_outcome
from outlast.decisions.health.sights import Sights
from outlast.decisions.health.verdict import RuleResult, Verdict, stuck_pods
from outlast.decisions.rollout import wait_for_nodes
from outlast.kube.shelf import Space
from outlast.lifecycle.objects.postmortem import why_failed
from outlast.lifecycle.site import Site
from outlast.sandbox.pool import Sandbox
from outlast.turns.bulk import over_object
from outlast.turns.turn import checkpoint

Work = list[tuple[ConditionRule, Ref, Obj]]

_RESULTS_A_NAMESPACE, _RESULTS = 16 * MIB, 48 * MIB  # bytes of remembered results of rules
_RESULT_BYTES = 300  # besides its message


@dataclass
class _Memory:
    """What is kept of one Operand from one judgement to the next."""

    failures: dict[str, str | None] = field(default_factory=dict)  # by uid: why each failed Job did
    gate_opens: float | None = None  # when a phase that was just held back may open by time alone


class Judge:
    def __init__(self, sandbox: Sandbox, pods: Pods, subscriptions: Subscriptions) -> None:
        self._sandbox = sandbox
        self._pods = pods
        self._readings = Readings(sandbox)
        self._subscriptions = subscriptions
        space = Space(_RESULTS_A_NAMESPACE, _RESULTS)
        # The results for some phases are kept apart from those for all objects.
        self._evaluated = {partial: Results[list[Condition]](space) for partial in (False, True)}
        self._memories: dict[Key, _Memory] = {}

    def forget(self, key: Key) -> None:
        for evaluated in self._evaluated.values():
            evaluated.forget(key)
        self._memories.pop(key, None)
        self._readings.forget(key)
        self._pods.explain(key, [])
        self._subscriptions.forget(key)

    async def passes(self, site: Site, revision: Revision, live: dict[Ref, Obj]) -> bool:
        """For the objects of some phases. A rule whose targets come later has no say."""
        verdict = await self._judge(site, revision, live, partial=True)
        if verdict.until is not None:
            self._memories.setdefault(site.key, _Memory()).gate_opens = verdict.until
        return verdict.problem() is None

    async def verdict(self, site: Site, revision: Revision, live: dict[Ref, Obj]) -> Verdict:
        verdict = await self._judge(site, revision, live, partial=False)
        return replace(verdict, readings=await self._readings.of(site.key, revision, live))

    async def _judge(self, site: Site, revision: Revision, live: dict[Ref, Obj], *, partial: bool) -> Verdict:
        spec, olm, now = site.spec, None, time.time()
        health = {ref: assess(obj) for ref, obj in live.items()}
        await checkpoint()
        if not revision.settled:
            with_status = (await site.api.discovery.survey()).with_status
            for ref in (ref for ref in live if ref.group_kind in with_status):
                health[ref] = awaiting_status(live[ref], now, seconds(spec.timeout)) or health[ref]
        if subscriptions := [obj for ref, obj in live.items() if ref.group_kind == SUBSCRIPTION]:
            may_approve = not (spec.suspend or revision.revoked)
            olm = await self._subscriptions.review(site.key, subscriptions, spec.approved_csvs, act=may_approve)
            health |= olm.health
        elif not partial:
            self._subscriptions.forget(site.key)
        verdict, replaced = await self._apply_rules(site, revision, live, partial)
        health |= replaced
        verdict = replace(verdict, olm=olm)
        if partial:
            return _summed_up(verdict, health)
        unhealthy = (ref for ref, state in health.items() if state.state != "Healthy" and ref not in replaced)
        ailing = {ref: live[ref] for ref in unhealthy if ref.group_kind in WITH_PODS}
        return await self._diagnose(site, verdict, health, ailing, now)

    async def _diagnose(
        self, site: Site, verdict: Verdict, health: dict[Ref, Health], ailing: dict[Ref, Obj], now: float
    ) -> Verdict:
        """The verdict with what the pods of the unhealthy workloads and Jobs say."""
        memory, failures = self._memories.get(site.key) or _Memory(), {}
        causes = self._pods.explain(site.key, list(ailing.values()), wait_for_nodes(site.record, site.spec))
        failed: dict[Ref, Health] = {}
        for ref, obj in ailing.items():
            if ref.group_kind == JOB and job_outcome(obj) == "Failed":
                uid = obj["metadata"]["uid"]
                if uid not in memory.failures:
                    memory.failures[uid] = await why_failed(site, obj, self._pods.overheard(obj))
                failures[uid] = memory.failures[uid]
                failed[ref] = Health("Unhealthy", "; ".join(filter(None, (health[ref].message, failures[uid]))))
            elif cause := causes.get(ref):
                worse = cause if cause.state == "Unhealthy" else health[ref]
                health[ref] = Health(worse.state, f"{ref}: {cause.message}", cause.until)
        self._memories.pop(site.key, None)
        if failures:
            self._memories[site.key] = _Memory(failures)
        served = site.record.healthy.by_ref() if site.record.healthy and ailing else {}
        stuck = [
            pod
            for ref, obj in ailing.items()
            for pod in stuck_pods(
                obj, self._pods.unready(ref), now, has_served=ref in served or (site.spec.adopt and is_available(obj))
            )
        ]
        verdict = replace(verdict, stuck=tuple(stuck), is_final=bool(failed), until=memory.gate_opens)
        return _summed_up(verdict, failed or health)

    async def _apply_rules(
        self, site: Site, revision: Revision, live: dict[Ref, Obj], partial: bool
    ) -> tuple[Verdict, dict[Ref, Health]]:
        """A verdict by the rules alone, and the health of the objects that a rule named Healthy targets."""
        rules, refused = policy.merge(revision.rules, site.spec.condition_rules)
        judged = [RuleResult(condition, True, False) for condition in refused]
        by_object: dict[Ref, list[Condition]] = {}
        work: Work = []
        for rule in rules:
            await checkpoint()
            work += (
                (rule, ref, obj)
                for ref, obj in live.items()
                if rule.target.matches(ref.group, ref.kind, ref.name) and ref.kind != "Secret"
            )
        results: dict[str, dict[Ref, list[Condition]]] = {rule.condition: {} for rule in rules}
        evaluated = await self._evaluate(site, work, revision, partial)
        for (rule, ref, _), result in zip(work, evaluated, strict=True):
            results[rule.condition].setdefault(ref, []).append(result)
        health: dict[Ref, Health] = {}
        for type, by_ref in results.items():
            await checkpoint()
            merged = [
                (ref, min(found, key=lambda c: ("False", "Unknown", "True").index(c.status)))
                for ref, found in by_ref.items()
            ]
            for ref, condition in merged:
                by_object.setdefault(ref, []).append(condition)
            if type == "Healthy":
                health = {ref: _as_health(ref, condition) for ref, condition in merged}
            elif merged or not partial:
                gates = any(rule.gates_ready for rule in rules if rule.condition == type)
                of_template = any(rule.condition == type for rule in revision.rules)
                judged.append(RuleResult(policy.aggregate(type, merged), gates, of_template))
        return Verdict(rules=judged, by_object=by_object), health

    async def _evaluate(self, site: Site, work: Work, revision: Revision, partial: bool) -> list[Condition]:
        """CEL runs only when a rule or one of its targets has changed."""
        if not work:
            return []
        rules, targets = {id(rule): rule for rule, _, _ in work}, {ref: obj for _, ref, obj in work}
        versions = [(ref.id, obj["metadata"].get("resourceVersion")) for ref, obj in targets.items()]
        signature = digest([[rule.wire() for rule in rules.values()], versions])
        if (remembered := self._evaluated[partial].get(site.key, signature)) is not None:
            return remembered
        sights = Sights(revision.rules, site.record)
        bare, scripted = {ref: as_shown(obj) for ref, obj in targets.items()}, []
        for rule, ref, _ in work:
            await checkpoint()
            if policy.needs_cel(rule):
                scripted.append((rule, await over_object(bare[ref], sights.of, rule, ref, bare[ref])))
        found = await self._sandbox.evaluate(scripted) if scripted else []
        # A worker that is stopped fails the whole batch, and a tenant's rule must not fail the release's, which lead.
        authored = {id(rule) for rule in revision.rules}
        of_template = sum(id(rule) in authored for rule, _ in scripted)
        if 0 < of_template < len(found) and all(c.reason == policy.EXPRESSION_ERROR for c in found):
            found[:of_template] = await self._sandbox.evaluate(scripted[:of_template])
        answers = iter(found)
        results = []
        for rule, _, obj in work:
            await checkpoint()
            c = next(answers) if policy.needs_cel(rule) else policy.well_known(rule, obj)
            results.append(Condition(c.type, c.status, c.reason, site.redact(c.message)))
        if all(result.reason != policy.INTERNAL_ERROR for result in results):
            size = sum(len(result.message) + _RESULT_BYTES for result in results)
            self._evaluated[partial].keep(site.key, signature, results, size)
        return results


def _summed_up(verdict: Verdict, health: dict[Ref, Health]) -> Verdict:
    problems = [state for state in health.values() if state.state != "Healthy"]
    worst = min(problems, key=lambda state: state.state != "Unhealthy", default=HEALTHY)
    moments = (verdict.until, *(state.until for state in problems))
    return replace(verdict, health=worst, until=min((each for each in moments if each is not None), default=None))


def _as_health(ref: Ref, condition: Condition) -> Health:
    if condition.status == "True":
        return HEALTHY
    message = condition.message if condition.message.startswith(str(ref)) else f"{ref}: {condition.message}"
    return Health("Unhealthy" if condition.reason == policy.EXPRESSION_ERROR else "Progressing", message)
