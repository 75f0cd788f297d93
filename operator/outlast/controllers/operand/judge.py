"""Judging an Operand's objects: built-in health, what their pods say, OLM's verdict, and the condition rules."""

from dataclasses import dataclass, field

from outlast.api.conditions import Condition
from outlast.api.objects import JOB, POD, SUBSCRIPTION, WORKLOADS, Key, Obj, Ref, digest
from outlast.api.record import Revision
from outlast.api.rules import ConditionRule
from outlast.controllers.operand.pods import Pods
from outlast.controllers.operand.subscriptions import Review, Subscriptions
from outlast.decisions.health import rules as policy
from outlast.decisions.health.builtin import HEALTHY, Health, assess
from outlast.lifecycle.installation import Installation
from outlast.sandbox.pool import Sandbox

_HAS_PODS = WORKLOADS | {JOB, POD}
Work = list[tuple[ConditionRule, Ref, Obj]]


@dataclass(frozen=True)
class RuleResult:
    condition: Condition
    gates_ready: bool
    of_template: bool


@dataclass
class Verdict:
    health: Health = HEALTHY
    rules: list[RuleResult] = field(default_factory=list)
    by_object: dict[Ref, list[Condition]] = field(default_factory=dict)
    olm: Review | None = None
    ailing: list[Obj] = field(default_factory=list)  # the unhealthy objects that have pods

    def problem(self, *, by_template_alone: bool = False) -> str | None:
        """What keeps these objects from counting as healthy."""
        if self.olm and self.olm.condition.status == "False":
            return self.olm.condition.message
        if self.health.state != "Healthy":
            return self.health.message
        counted = (r.condition for r in self.rules if r.gates_ready and (r.of_template or not by_template_alone))
        return next((f"{c.type} is {c.status}: {c.message}" for c in counted if c.status != "True"), None)


class Judge:
    def __init__(self, sandbox: Sandbox, pods: Pods, subscriptions: Subscriptions) -> None:
        self._sandbox = sandbox
        self._pods = pods
        self._subscriptions = subscriptions
        self._evaluated: dict[Key, dict[bool, tuple[str, list[Condition]]]] = {}

    def forget(self, key: Key) -> None:
        self._evaluated.pop(key, None)
        self._pods.explain(key, [])
        self._subscriptions.forget(key)

    async def passes(self, installation: Installation, revision: Revision, live: dict[Ref, Obj]) -> bool:
        """For the objects of some phases. A rule whose targets come later has no say."""
        return (await self._judge(installation, revision, live, partial=True)).problem() is None

    async def verdict(self, installation: Installation, revision: Revision, live: dict[Ref, Obj]) -> Verdict:
        return await self._judge(installation, revision, live, partial=False)

    async def _judge(
        self, installation: Installation, revision: Revision, live: dict[Ref, Obj], *, partial: bool
    ) -> Verdict:
        spec, verdict = installation.spec, Verdict()
        health = {ref: assess(obj) for ref, obj in live.items()}
        if subscriptions := [obj for ref, obj in live.items() if ref.group_kind == SUBSCRIPTION]:
            approved, act = spec.approved_csvs, not spec.suspend
            verdict.olm = await self._subscriptions.review(installation.key, subscriptions, approved, act=act)
            health |= verdict.olm.health
        elif not partial:
            self._subscriptions.forget(installation.key)
        replaced = await self._apply_rules(installation, revision, live, verdict, partial)
        health |= replaced
        if not partial:
            ailing = (ref for ref, state in health.items() if state.state != "Healthy" and ref not in replaced)
            verdict.ailing = [live[ref] for ref in ailing if ref.group_kind in _HAS_PODS]
            for ref, cause in self._pods.explain(installation.key, verdict.ailing).items():
                worse = cause if cause.state == "Unhealthy" else health[ref]
                health[ref] = Health(worse.state, f"{ref}: {cause.message}")
        problems = [state for state in health.values() if state.state != "Healthy"]
        verdict.health = min(problems, key=lambda state: state.state != "Unhealthy", default=HEALTHY)
        return verdict

    async def _apply_rules(
        self, installation: Installation, revision: Revision, live: dict[Ref, Obj], verdict: Verdict, partial: bool
    ) -> dict[Ref, Health]:
        """Adds the rules' results to the verdict, and returns the health of what a rule named Healthy targets."""
        rules, refused = policy.merge(revision.rules, installation.spec.condition_rules)
        verdict.rules += (RuleResult(condition, True, False) for condition in refused)
        work = [
            (rule, ref, obj)
            for rule in rules
            for ref, obj in live.items()
            if rule.target.matches(ref.group, ref.kind, ref.name) and ref.kind != "Secret"
        ]
        results: dict[str, dict[Ref, list[Condition]]] = {rule.condition: {} for rule in rules}
        evaluated = await self._evaluate(installation, work, revision, partial)
        for (rule, ref, _), result in zip(work, evaluated, strict=True):
            results[rule.condition].setdefault(ref, []).append(result)
        health: dict[Ref, Health] = {}
        for type, by_ref in results.items():
            merged = [
                (ref, min(found, key=lambda c: ("False", "Unknown", "True").index(c.status)))
                for ref, found in by_ref.items()
            ]
            for ref, condition in merged:
                verdict.by_object.setdefault(ref, []).append(condition)
            if type == "Healthy":
                health = {ref: _as_health(ref, condition) for ref, condition in merged}
            elif merged or not partial:
                gates = any(rule.gates_ready for rule in rules if rule.condition == type)
                of_template = any(rule.condition == type for rule in revision.rules)
                verdict.rules.append(RuleResult(policy.aggregate(type, merged), gates, of_template))
        return health

    async def _evaluate(
        self, installation: Installation, work: Work, revision: Revision, partial: bool
    ) -> list[Condition]:
        """CEL runs only when a rule or one of its targets has changed."""
        if not work:
            return []
        signature = digest([(rule.wire(), ref.id, obj["metadata"].get("resourceVersion")) for rule, ref, obj in work])
        remembered = self._evaluated.setdefault(installation.key, {})
        if remembered.get(partial, ("",))[0] == signature:
            return remembered[partial][1]
        scripted = [(rule, _bare(obj)) for rule, _, obj in work if policy.needs_cel(rule)]
        found = await self._sandbox.evaluate(scripted) if scripted else []
        # A worker that is stopped fails the whole batch, and a tenant's rule must not fail the release's, which lead.
        of_template = sum(rule in revision.rules for rule, _ in scripted)
        if 0 < of_template < len(found) and all(c.reason == policy.EXPRESSION_ERROR for c in found):
            found[:of_template] = await self._sandbox.evaluate(scripted[:of_template])
        answers = iter(found)
        results = [next(answers) if policy.needs_cel(rule) else policy.well_known(rule, obj) for rule, _, obj in work]
        results = [Condition(c.type, c.status, c.reason, installation.redact(c.message)) for c in results]
        if all(result.reason != policy.INTERNAL_ERROR for result in results):
            remembered[partial] = signature, results
        return results


def _bare(obj: Obj) -> Obj:
    return {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if key != "managedFields"}}


def _as_health(ref: Ref, condition: Condition) -> Health:
    if condition.status == "True":
        return HEALTHY
    message = condition.message if condition.message.startswith(str(ref)) else f"{ref}: {condition.message}"
    return Health("Unhealthy" if condition.reason == policy.EXPRESSION_ERROR else "Progressing", message)
