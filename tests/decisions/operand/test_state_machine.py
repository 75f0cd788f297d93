"""Whatever people do to one Operand or to a fleet, in whatever order, the invariants hold and everyone arrives."""

import json

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from outlast.api import labels
from outlast.decisions.fleet import rollout_of
from outlast.decisions.operand import actions
from outlast.decisions.operand.proposals import REQUEST, WITHDRAWAL
from outlast.decisions.rollout import patience
from tests.decisions.operand.model import HEALTH, Model

DAY = 86_400
NIGHTLY = [{"schedule": "0 2 * * *", "duration": "1h"}]
WHO = st.integers(0, 3)
ROLLOUTS = st.sampled_from(
    [
        None,
        {"maxConcurrent": 1},
        {"maxConcurrent": 1, "soak": "2m"},
        {"maxConcurrent": 2, "timeout": "1m", "maxFailures": 1},
    ]
)


class OneOperand(RuleBasedStateMachine):
    namespaces = "a"

    def __init__(self):
        super().__init__()
        self.model, self.versions, self.requests = Model(), ["1.0.0"], 0
        self.model.publish("1.0.0")
        self.tenants = [self.model.create(space, f"app-{n}") for n, space in enumerate(self.namespaces)]
        self.model.run()
        self.backups = {tenant.key: tenant.stored for tenant in self.tenants}
        self.passwords = {tenant.key: tenant.password for tenant in self.tenants}
        self.rotating, self.forgetful = set(), False
        self.model.watchers.append(self.check_action)

    def tenant(self, who):
        return self.tenants[who % len(self.tenants)]

    @rule(image=st.sampled_from(["good", "slow", "crash", "refused"]), rollout=ROLLOUTS, renames=st.booleans())
    def publish(self, image, rollout, renames):
        self.versions.append(f"1.{len(self.versions)}.0")
        self.model.publish(self.versions[-1], image, rollout, renames)

    @rule(who=WHO, values=st.sampled_from([{}, {"old": 1}, {"n": 1}, *({"image": i} for i in (*HEALTH, "refused"))]))
    def edit(self, who, values):
        self.model.edit(self.tenant(who), values=values)

    @rule(who=WHO, which=st.none() | st.integers(0, 5))
    def pin(self, who, which):
        self.model.edit(self.tenant(who), version="*" if which is None else self.versions[which % len(self.versions)])

    @rule(
        who=WHO,
        terms=st.sampled_from(
            [
                *({"suspend": flag} for flag in (True, False)),
                *({"rollback": flag} for flag in (True, False)),
                *({"timeout": limit} for limit in ("5s", "10m", "12h")),
                *({"approvedVersions": listed} for listed in (["1.0.0", "1.1.0"], [])),
            ]
        ),
    )
    def change_terms(self, who, terms):
        self.model.edit(self.tenant(who), **terms)

    @rule(who=WHO, what=st.sampled_from(["retry", "rotate", "configure"]))
    def ask(self, who, what):
        tenant, self.requests = self.tenant(who), self.requests + 1
        if what == "retry":
            self.model.annotate(tenant, labels.REQUESTED_AT, str(self.requests))
        elif what == "rotate":
            self.rotating.add(tenant.key)
            self.model.annotate(tenant, labels.ROTATE, json.dumps({"password": self.requests}))
        else:
            self.model.change(tenant, settings=str(-self.requests))

    @rule(who=WHO, what=st.sampled_from(["back up", "put back", "lose"]))
    def mishandle_record(self, who, what):
        tenant = self.tenant(who)
        if what == "back up":
            self.backups[tenant.key] = tenant.stored
        else:
            self.forgetful = True  # the record is what holds an Operand's place
            self.model.change(tenant, stored=self.backups[tenant.key] if what == "put back" else None)

    @rule(who=WHO, to=st.sampled_from(["", 1, 2]))
    def roll_back(self, who, to):
        self.model.roll_back(self.tenant(who), to)

    @rule(which=st.integers(1, 3), withdrawn=st.sampled_from([True, True, False]))
    def withdraw(self, which, withdrawn):
        self.model.withdraw(self.versions[-which % len(self.versions)], withdrawn)

    @rule(who=WHO, how=st.sampled_from([None, *HEALTH]))
    def ail(self, who, how):
        self.model.change(self.tenant(who), ailment=how)

    @rule(
        name=st.sampled_from("pq"),
        values=st.sampled_from(
            [{}, {"unknown": 1}, {"wrong": 1}, {"m": 1}, *({"image": i} for i in ("crash", "refused"))]
        ),
        more=st.sampled_from(
            [
                {},
                {"windows": NIGHTLY},
                {"match": {"namespaces": ["a"]}},
                {"rollout": {"maxFailures": 9}},
                {"rollout": {"soak": "2m"}},
            ]
        ),
    )
    def apply_policy(self, name, values, more):
        self.model.apply_policy(name, values=values, **more)

    @rule(name=st.sampled_from("pq"), what=st.sampled_from(["delete", "resume", "break"]))
    def handle_policy(self, name, what):
        if name in self.model.policies and what == "break":
            self.model.apply_policy(name, values={"image": "never"}, windows=[NIGHTLY[0] | {"timeZone": "Mars"}])
        elif name in self.model.policies:
            (self.model.delete_policy if what == "delete" else self.model.resume_policy)(name)

    @rule(who=WHO, windows=st.sampled_from([None, NIGHTLY]), hurry=st.booleans())
    def keep_hours(self, who, windows, hurry):
        self.model.edit(self.tenant(who), windows=windows)
        if hurry:
            self.model.hurry(self.tenant(who))

    @rule()
    def restart(self):
        self.model.restart()

    @rule()
    def resume(self):
        self.model.resume(self.versions[-1])

    @rule(seconds=st.sampled_from([10, 70, 700]))
    def wait(self, seconds):
        self.model.run(seconds)

    def check_action(self, tenant, action, seen):
        if seen.spec.suspend:
            assert not isinstance(action, actions.Begin | actions.RollBack | actions.Prune | actions.Fail)
            assert not isinstance(action, actions.Converge) or action.look_only
        if isinstance(action, actions.Begin) and action.proposal.change:
            assert action.proposal.is_rehearsed and action.proposal.version == seen.running
            has_hours = seen.spec.windows or any(
                c.matches and "windows" in c.spec for c in seen.record.policies.values()
            )
            assert not has_hours or seen.record.hurried or 7200 <= seen.now % DAY < 10800
        if isinstance(action, actions.Prune):
            assert action.revision.is_rendered and tenant.image not in HEALTH
        if isinstance(action, actions.RollBack):
            assert not seen.record.current.settled or seen.record.upgrade.soak
            assert action.to.version == seen.record.previous.version
            assert action.to.by_ref().popitem()[1]["spec"]["template"]["spec"]["containers"][0]["image"] not in HEALTH
        if isinstance(action, actions.Begin) and action.proposal.version != seen.running:
            assert action.proposal.version in (seen.spec.approved_versions or self.versions)
            assert not self.model.published[f"app-{action.proposal.version}"]["spec"].get("withdrawn")
            if action.proposal.cause is not REQUEST:
                assert action.proposal.is_rehearsed
                self.check_pace(tenant, action.proposal, seen)

    def check_pace(self, tenant, proposal, seen):
        rollout, mine = rollout_of(proposal.offer.template or self.model.published[proposal.offer.name]), seen.record
        paced = seen.running if proposal.cause is WITHDRAWAL else proposal.version
        part = mine.part()
        is_retry = part and part.failed and (part.leaving or part.version) == paced
        if rollout and proposal.cause.paced and seen.was_healthy and not is_retry and not self.forgetful:
            assert not self.model.is_halted(paced)
            parts = (other.record.upgrade for other in self.tenants if other is not tenant)
            parts = (part for part in parts if part and not part.policy)
            moving = [u for u in parts if u and (u.leaving or u.version) == paced and u.was_healthy and not u.failed]
            assert sum(self.model.now < u.started + patience(rollout) for u in moving) < rollout.max_concurrent

    @invariant()
    def holds_once_the_operator_has_caught_up(self):
        self.model.run()
        for tenant in self.tenants:
            record = tenant.record
            assert [p.number for p in record.history if p.outcome == "Progressing"] in ([], [record.current.number])
            assert tenant.image != "never"
            assert {ref.id for ref in tenant.live} <= record.inventory.keys()
            assert tenant.reason() != "Succeeded" or tenant.image not in HEALTH
            assert tenant.password == self.passwords[tenant.key] or tenant.key in self.rotating
            if tenant.password != self.passwords[tenant.key] and record.rotations == json.loads(
                record.annotations[labels.ROTATE], parse_int=str
            ):
                self.rotating.discard(tenant.key)
            self.passwords[tenant.key] = tenant.password

    def teardown(self):
        """No state waits for what cannot happen: every revision ends, and a good release then reaches everyone."""
        for tenant in self.tenants:
            self.model.edit(tenant, suspend=False)
            self.model.change(tenant, ailment=None)
        self.model.run(5 * DAY)
        for tenant in self.tenants:
            assert "Progressing" not in [outcome for _, outcome in tenant.history]
            assert tenant.reason("UpgradePending") != "AwaitingRollout"
            self.model.reconcile(tenant)  # the operator retries a refusal, which this model does not
            saves, status = tenant.saves, tenant.operand["status"]
            self.model.reconcile(tenant)
            assert (tenant.saves, tenant.operand["status"]) == (saves, status), "at rest it writes nothing"
        self.publish("good", {"maxConcurrent": 1}, renames=False)
        for name in "pq":
            self.model.apply_policy(name, values={"last": name}, rollout={"maxFailures": 9})
        for tenant in self.tenants:
            self.model.edit(tenant, values={}, version="*", approvedVersions=[], windows=None)
        self.model.run(DAY)
        assert [tenant.operand["status"].get("policies") for tenant in self.tenants] == [["p", "q"]] * len(self.tenants)
        assert [tenant.runs(self.versions[-1]) and len(tenant.live) for tenant in self.tenants] == [3] * len(
            self.tenants
        )


class AFleet(OneOperand):
    namespaces = "aabc"


# Shrinking a failure takes minutes; add Phase.shrink while you study one.
SEEDED = settings(
    phases=[Phase.generate], derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
TestOneOperand = OneOperand.TestCase
TestOneOperand.settings = settings(SEEDED, max_examples=120, stateful_step_count=25)
TestAFleet = AFleet.TestCase
TestAFleet.settings = settings(SEEDED, max_examples=60, stateful_step_count=30)
