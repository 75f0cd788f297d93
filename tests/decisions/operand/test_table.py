"""The decision as a table: from each state, what a pass does when something happens, and where that leaves it."""

from dataclasses import replace

import pytest

from outlast.api import labels
from outlast.api.errors import DependencyNotReady
from outlast.decisions.operand import actions, gates
from outlast.decisions.operand.decide import decide
from outlast.decisions.operand.facts import Dependencies
from outlast.decisions.operand.proposals import CERTIFICATE, CONFIGURATION, EDIT, POLICY, UPGRADE, Proposal
from outlast.decisions.operand.states import State
from tests.decisions.operand.model import Model

UNREADY = Dependencies(unready=DependencyNotReady("it depends on Operand db, which is not Ready"))


def reach(state):
    """An Operand in this state. Its timeout is a minute."""
    model = Model()
    model.publish("1.0.0", "slow" if state in (State.INSTALLING, State.FAILED) else "good")
    hello = model.create(timeout="1m", version="9.x" if state is State.ABSENT else "*")
    model.run(120 if state is State.FAILED else 0)
    if state in (State.CHANGING, State.ROLLING_BACK, State.ROLLED_BACK):
        model.publish("1.1.0", "slow")
        model.run(0 if state is State.CHANGING else 120)
    if state is State.ROLLING_BACK:  # as a crash leaves it
        record = hello.record
        history = [record.history[0].but(outcome="Progressing"), *record.history[1:]]
        restored = record.but(current=record.current.but(settled=False), previous=record.current, history=history)
        hello.stored = restored.model_dump_json().encode()
    if state is State.SOAKING:
        model.publish("1.1.0", "new", {"soak": "10m"})
        model.run(5)
    if state is State.REBUILT:
        model.annotate(hello, labels.ROTATE, "not JSON")
        model.change(hello, stored=None)
        model.run()
    assert hello.state is state
    hello.actions.clear()
    return model, hello


def wait(seconds):
    def until_then(model, hello):
        model.now += seconds

    return until_then


def publish(image="good", **more):
    return lambda model, hello: model.publish("2.0.0", image, **more)


def edit(**spec):
    return lambda model, hello: model.edit(hello, **spec)


def change(**fields):
    return lambda model, hello: model.change(hello, **fields)


def annotate(name, value):
    return lambda model, hello: model.annotate(hello, name, value)


def withdraw(model, hello):
    model.withdraw("1.1.0")


def roll_back(model, hello):
    model.roll_back(hello)


def spoil(how):
    return lambda model, hello: model.spoil("new", how)


def policy(granted=False, **spec):
    def apply(model, hello):
        model.apply_policy(**spec)
        if granted:
            model.reconcile(hello)
            model.book.plan("rules", model.now)
            hello.actions.clear()

    return apply


def hurry(model, hello):
    model.hurry(hello)


SHUT = [{"schedule": "0 0 1 7 *", "duration": "1h"}]  # the model's clock starts in January 1970
FROZEN = [{"from": "1970-01-01T00:00:00Z", "until": "1971-01-01T00:00:00Z"}]
LOOK = "Converge Assess"
NEW = f"Render DryRun Begin {LOOK}"
GOOD, BAD, PACED = {"image": "fixed"}, {"image": "crash"}, {"rollout": {}}
S = State
# The state, what happens, the actions of the next pass before it rests, the state after it, and Ready's reason.
TABLE = [
    (S.ABSENT, [], "", S.ABSENT, "NoMatchingVersion"),
    (S.ABSENT, [edit(version="*")], f"Render Begin {LOOK} Settle", S.SETTLED, "Succeeded"),
    (S.ABSENT, [edit(version="*", adopt=True)], f"{NEW} Settle", S.SETTLED, "Succeeded"),
    (S.ABSENT, [edit(version="*", suspend=True)], "Render Hold", S.ABSENT, "Suspended"),
    (S.ABSENT, [edit(version="*"), change(dependencies=UNREADY)], "Render Hold", S.ABSENT, "DependencyNotReady"),
    (S.ABSENT, [edit(version="*", approvedVersions=["0.1.0"])], "", S.ABSENT, "UnapprovedVersion"),
    (S.INSTALLING, [], f"Keep {LOOK}", S.INSTALLING, "Progressing"),
    (S.INSTALLING, [wait(61)], f"Keep {LOOK} Fail", S.FAILED, "TimedOut"),
    (S.INSTALLING, [wait(61), edit(suspend=True)], f"Keep {LOOK}", S.INSTALLING, "Progressing"),
    (S.INSTALLING, [edit(values=GOOD)], f"{NEW} Settle", S.SETTLED, "Succeeded"),
    (S.FAILED, [], f"Keep {LOOK} Fail", S.FAILED, "TimedOut"),
    (S.FAILED, [edit(timeout="1h")], NEW, S.INSTALLING, "Progressing"),
    (S.FAILED, [publish()], f"{NEW} Settle Prune", S.SETTLED, "Succeeded"),
    (S.SETTLED, [], f"Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [edit(timeout="1h")], f"Render Amend {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [edit(values=BAD)], NEW, S.CHANGING, "Unhealthy"),
    (S.SETTLED, [edit(values=GOOD, suspend=True)], f"Render Hold {LOOK}", S.SETTLED, "Suspended"),
    (S.SETTLED, [publish()], f"{NEW} Settle Prune", S.SETTLED, "Succeeded"),
    (S.SETTLED, [publish("refused")], f"Render DryRun Hold Keep {LOOK}", S.SETTLED, "ApplyFailed"),
    (S.SETTLED, [publish(**PACED)], f"Render Hold Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [publish(**PACED), edit(values=GOOD)], f"Render Hold {NEW} Settle", S.SETTLED, "Succeeded"),
    (S.SETTLED, [publish(), edit(approvedVersions=["1.0.0"])], f"Hold Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [publish(), edit(suspend=True)], f"Render Hold Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [publish(renames=True), edit(values={"old": 1})], f"Render Hold {NEW} Settle", S.SETTLED, "Succeeded"),
    (
        S.SETTLED,
        [publish(renames=True), edit(values={"old": 1}, version="2.0.0")],
        f"Render Hold {LOOK}",
        S.SETTLED,
        "InvalidValues",
    ),
    (S.SETTLED, [change(settings="2")], f"Keep DryRun Begin {LOOK} Settle", S.SETTLED, "Succeeded"),
    (S.SETTLED, [change(settings="2"), edit(suspend=True)], f"Keep Hold {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [change(settings="2", dependencies=UNREADY)], f"Keep Hold {LOOK}", S.SETTLED, "DependencyNotReady"),
    (S.SETTLED, [change(stored=None)], f"Rebuild Render Amend {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [policy(values=GOOD)], f"Render Hold Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [policy(values=GOOD, granted=True)], f"{NEW} Settle", S.SETTLED, "Succeeded"),
    (S.SETTLED, [policy(values=BAD, granted=True)], NEW, S.CHANGING, "Unhealthy"),
    (S.SETTLED, [policy(values={"unknown": 1})], f"Render Amend Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [policy(values={"wrong": 1}, granted=True)], f"Render Hold Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [policy(values=BAD), edit(values={"n": 1})], f"Render Hold {NEW} Settle", S.SETTLED, "Succeeded"),
    (S.SETTLED, [policy(values=GOOD, windows=SHUT, granted=True)], f"Render Hold Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [publish(), policy(windows=SHUT)], f"Render Hold Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [publish(), edit(windows=SHUT)], f"Render Hold Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.SETTLED, [publish(), edit(windows=SHUT), hurry], f"{NEW} Settle Prune", S.SETTLED, "Succeeded"),
    (S.SETTLED, [publish(), policy(freezes=FROZEN), hurry], f"Render Hold Render Amend {LOOK}", S.SETTLED, "Succeeded"),
    (
        S.SETTLED,
        [publish(), policy(freezes=FROZEN), edit(version="2.0.0")],
        f"{NEW} Settle Prune",
        S.SETTLED,
        "Succeeded",
    ),
    (S.SETTLED, [policy(freezes=FROZEN), edit(values=GOOD)], f"{NEW} Settle", S.SETTLED, "Succeeded"),
    (
        S.SETTLED,
        [policy(freezes=FROZEN), change(settings="2")],
        f"Keep DryRun Begin {LOOK} Settle",
        S.SETTLED,
        "Succeeded",
    ),
    (S.SETTLED, [edit(windows=[SHUT[0] | {"timeZone": "Mars"}])], f"Keep {LOOK}", S.SETTLED, "InvalidValues"),
    (
        S.ABSENT,
        [policy(values=BAD, freezes=FROZEN), edit(version="*")],
        f"Render Begin {LOOK}",
        S.INSTALLING,
        "Unhealthy",
    ),
    (S.FAILED, [policy(values=GOOD, freezes=FROZEN)], f"{NEW} Settle", S.SETTLED, "Succeeded"),
    (S.CHANGING, [policy(values=GOOD)], f"Keep {LOOK}", S.CHANGING, "Progressing"),
    (
        S.CHANGING,
        [policy(freezes=FROZEN), wait(61)],
        f"Keep {LOOK} RollBack {LOOK} Settle Prune",
        S.ROLLED_BACK,
        "RolledBack",
    ),
    (S.ROLLED_BACK, [policy(values={"unknown": 1})], f"Render Amend Hold {LOOK}", S.ROLLED_BACK, "RolledBack"),
    (S.CHANGING, [], f"Keep {LOOK}", S.CHANGING, "Progressing"),
    (S.CHANGING, [wait(61)], f"Keep {LOOK} RollBack {LOOK} Settle Prune", S.ROLLED_BACK, "RolledBack"),
    (S.CHANGING, [wait(61), edit(rollback=False)], f"Keep {LOOK} Fail", S.FAILED, "TimedOut"),
    (S.CHANGING, [wait(61), edit(approvedVersions=["1.1.0"])], f"Keep {LOOK} Fail", S.FAILED, "TimedOut"),
    (S.CHANGING, [publish()], f"{NEW} Settle Prune", S.SETTLED, "Succeeded"),
    (S.CHANGING, [change(stored=None)], f"Rebuild {NEW}", S.INSTALLING, "Progressing"),
    (S.CHANGING, [roll_back], f"Begin {LOOK} Settle Prune", S.ROLLED_BACK, "RolledBack"),
    (S.CHANGING, [withdraw], f"{NEW} Settle Prune", S.SETTLED, "Succeeded"),
    (S.SOAKING, [], f"Keep {LOOK}", S.SOAKING, "Succeeded"),
    (S.SOAKING, [wait(601)], f"Keep {LOOK} Arrive Prune", S.SETTLED, "Succeeded"),
    (S.SOAKING, [spoil("slow")], f"Keep {LOOK} Watch", S.SOAKING, "Progressing"),
    (S.SOAKING, [spoil("crash")], f"Keep {LOOK} RollBack {LOOK} Settle Prune", S.ROLLED_BACK, "RolledBack"),
    (S.SOAKING, [spoil("crash"), edit(rollback=False)], f"Keep {LOOK} Fail", S.FAILED, "Unhealthy"),
    (S.SOAKING, [spoil("crash"), edit(suspend=True)], f"Keep {LOOK} Watch", S.SOAKING, "Unhealthy"),
    (S.SOAKING, [edit(values=GOOD)], f"{NEW} Settle", S.SOAKING, "Succeeded"),
    (S.SOAKING, [roll_back], f"Begin {LOOK} Settle Prune", S.ROLLED_BACK, "RolledBack"),
    (S.SOAKING, [withdraw], f"Render Hold Keep {LOOK}", S.SOAKING, "Succeeded"),
    (S.SOAKING, [withdraw, edit(version="1.1.0")], f"Keep {LOOK}", S.SOAKING, "Succeeded"),
    (S.SETTLED, [roll_back], f"Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.ROLLING_BACK, [], f"Hold {LOOK} Settle", S.ROLLED_BACK, "RolledBack"),
    (S.ROLLED_BACK, [], f"Hold {LOOK}", S.ROLLED_BACK, "RolledBack"),
    (S.ROLLED_BACK, [annotate(labels.REQUESTED_AT, "now")], NEW, S.CHANGING, "Progressing"),
    (S.ROLLED_BACK, [change(settings="2")], NEW, S.CHANGING, "Progressing"),
    (S.ROLLED_BACK, [edit(version="1.0.0")], f"Keep {LOOK}", S.SETTLED, "Succeeded"),
    (S.ROLLED_BACK, [publish(**PACED)], f"Render Hold Keep {LOOK}", S.ROLLED_BACK, "Succeeded"),
    (S.REBUILT, [], LOOK, S.REBUILT, "InvalidValues"),
    (S.REBUILT, [annotate(labels.ROTATE, "{}")], f"Render Amend {LOOK}", S.SETTLED, "Succeeded"),
]


@pytest.mark.parametrize(("state", "events", "taken", "after", "reason"), TABLE)
def test_a_pass(state, events, taken, after, reason):
    model, hello = reach(state)
    for event in events:
        event(model, hello)
    model.reconcile(hello)
    assert [type(action).__name__ for action in hello.actions] == [*taken.split(), "Rest"]
    assert (hello.state, hello.reason()) == (after, reason)


def test_the_table_has_every_state():
    assert {row[0] for row in TABLE} == set(State)


@pytest.mark.parametrize("cause", [EDIT, UPGRADE, POLICY, CONFIGURATION, CERTIFICATE])
def test_a_new_gate_holds_every_cause_with_no_edit_to_the_decision(monkeypatch, cause):
    model, hello = reach(State.SETTLED)
    closed = actions.Hold(until=model.now + 60)
    proposal = Proposal(cause, "1.0.0", revision=hello.record.current.but(objects=[]), is_rehearsed=True)
    seen = replace(model.observe(hello, hello.record), proposals=(proposal,))
    assert decide(seen) == actions.Begin(proposal)
    monkeypatch.setattr(gates, "GATES", (*gates.GATES, lambda seen, proposal: closed))
    assert decide(seen) is closed


def test_a_certificate_waits_for_no_dependency():
    model, hello = reach(State.SETTLED)
    renewal = Proposal(CERTIFICATE, "1.0.0", revision=hello.record.current.but(objects=[]), is_rehearsed=True)
    seen = replace(model.observe(hello, hello.record), proposals=(renewal,), dependencies=UNREADY)
    assert decide(seen) == actions.Begin(renewal)
