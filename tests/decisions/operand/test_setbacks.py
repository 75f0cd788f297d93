"""What a pass decides and says when a rollback, a Job, a prune or a wait for a template does not go smoothly."""

from dataclasses import replace

import pytest

from outlast.api import labels
from outlast.api.errors import Refused
from outlast.api.notices import Notice
from outlast.api.objects import Ref, condition_of, dig, ref_of
from outlast.api.record import Entry
from outlast.decisions.handover import has_let_go
from outlast.decisions.health.builtin import Health
from outlast.decisions.health.verdict import Verdict
from outlast.decisions.operand import actions, effects
from outlast.decisions.operand.facts import Deployed, Lingering
from outlast.decisions.operand.inventory import removal_order
from outlast.decisions.operand.states import State
from tests.decisions.operand.model import Model


class Troubled(Model):
    """The model, with obstacles that a test puts in its way."""

    refuses = None  # the kind that cannot go back, and with what error
    verdict = None  # of every revision that is not a rollback
    verdict_of_rollback = None
    lingering = None

    def _act(self, tenant, action, seen):
        match action:
            case actions.Converge(revision) if self.refuses and revision.restored:
                kind, error = self.refuses
                ref = next(ref for ref in revision.by_ref() if ref.kind == kind)
                if version_of(stays := tenant.live[ref]) != version_of(revision.by_ref()[ref]):
                    live = super()._act(tenant, action, seen).deployed.live
                    tenant.live[ref] = stays
                    del live[ref]
                    deployed = Deployed(revision.objects, live, errors=[error], refusing={ref: (stays, error)})
                    return replace(seen, deployed=deployed)
            case actions.Assess(revision):
                if verdict := self.verdict_of_rollback if revision.restored else self.verdict:
                    return replace(seen, verdict=verdict)
            case actions.Prune() if self.lingering:
                return effects.did(replace(seen, lingering=self.lingering), action)
        return super()._act(tenant, action, seen)


def version_of(obj):
    return obj["metadata"]["annotations"][labels.VERSION]


def said(tenant, type="Ready"):
    return dig(condition_of(tenant.operand, type), "message")


def running(**spec):
    model = Troubled()
    model.publish("1.0.0")
    hello = model.create(timeout="1m", **spec)
    model.run()
    return model, hello


FAILED_JOB = Verdict(Health("Unhealthy", "Job a/migrate failed"), is_final=True)


def test_a_rollback_finishes_without_what_cannot_go_back_and_names_it():
    model, hello = running()
    model.refuses = "Secret", Refused("Secret a/s (s.yaml:1): type cannot change")
    model.publish("1.1.0", "crash")
    model.run(120)
    assert (hello.state, hello.image, hello.reason("Healthy")) == (State.ROLLED_BACK, "good", "Succeeded")
    assert said(hello).startswith("version 1.1.0 was rolled back to 1.0.0, but Secret a/s could not go back (type")
    hello.actions.clear()
    model.edit(hello, version="1.0.0")
    model.run()
    assert isinstance(hello.actions[0], actions.Render)  # not Keep, which would pass it off as 1.0.0


@pytest.mark.parametrize(
    "refuses", [("Secret", Refused("it is busy", transient=True)), ("Deployment", Refused("a policy forbids it"))]
)
def test_what_may_yet_go_back_or_is_broken_as_it_is_stays_wanted(refuses):
    model, hello = running()
    model.refuses = refuses
    model.publish("1.1.0", "crash")
    model.run(70)
    assert hello.state is State.ROLLING_BACK
    assert str(refuses[1]) in said(hello) and "runs as before" not in said(hello)
    model.refuses = None
    model.reconcile(hello)
    assert hello.state is State.ROLLED_BACK and "1.0.0 runs as before" in said(hello)


def test_a_rollback_that_does_not_get_healthy_says_so_and_in_the_end_ignores_the_phases():
    model, hello = running()
    model.verdict_of_rollback = Verdict(Health("Unhealthy", "it cannot read the new schema"))
    model.publish("1.1.0", "crash")
    model.run(70)
    assert "runs as before" not in said(hello) and "it cannot read the new schema" in said(hello)
    assert all(action.in_order for action in hello.actions if isinstance(action, actions.Converge))
    model.run(70)
    assert not [action for action in hello.actions if isinstance(action, actions.Converge)][-1].in_order


def test_a_failed_job_rolls_an_upgrade_back_at_once():
    model, hello = running()
    model.verdict = FAILED_JOB
    model.publish("1.1.0")
    model.run()
    assert said(hello) == "version 1.1.0 was rolled back, and 1.0.0 runs as before: Job a/migrate failed"


def test_with_no_way_back_a_failed_job_stalls_at_once_and_times_out_only_when_the_time_is_up():
    model, hello = running(rollback=False)
    model.verdict = FAILED_JOB
    model.publish("1.1.0")
    model.run()
    assert (hello.state, hello.reason("Stalled")) == (State.FAILED, "Unhealthy")
    model.run(60)
    assert hello.reason("Stalled") == "TimedOut"


def test_a_verdict_that_time_will_change_is_looked_at_again():
    model, hello = running()
    model.verdict = Verdict(Health("Progressing", "it waits for a node"), until=model.now + 5)
    model.reconcile(hello)
    assert hello.actions[-1] == actions.Rest(model.now + 5)


def test_pruning_that_waits_is_not_ready_and_stalls_after_the_timeout():
    model, hello = running()
    model.lingering = Lingering("waiting for Dial a/a to go", model.now)
    model.publish("1.1.0")
    model.run()
    assert (hello.reason("Reconciling"), said(hello)) == ("Progressing", "pruning is waiting for Dial a/a to go")
    model.run(60)
    assert hello.reason("Stalled") == "TimedOut"


@pytest.mark.parametrize(("published", "reason"), [(None, "TemplateNotFound"), ("1.0.0", "NoMatchingVersion")])
def test_an_operand_waits_for_its_template_until_its_timeout_and_anew_after_an_edit(published, reason):
    model = Model()
    if published:
        model.publish(published)
    hello = model.create(version="2.x", timeout="1m")
    for _ in range(2):
        model.run(50)
        model.restart()
        model.run()
        assert (hello.reason("Reconciling"), hello.reason("Stalled")) == (reason, None)
        model.run(10)
        assert (hello.reason("Reconciling"), hello.reason("Stalled")) == (None, reason)
        model.restart()
        model.run(100)
        assert hello.reason("Stalled") == reason
        model.edit(hello, version="3.x")


def test_a_range_that_can_match_nothing_stalls_at_once():
    _, hello = running(version="one")
    assert hello.reason("Stalled") == "NoMatchingVersion"


def test_a_first_install_is_rendered_anew_once_it_may_adopt():
    model = Model()
    model.publish("1.0.0", "slow")
    hello = model.create()
    model.run()
    for first in (actions.Render, actions.Keep):
        hello.actions.clear()
        model.edit(hello, adopt=True)
        model.run()
        assert isinstance(hello.actions[0], first)


def test_each_warning_of_the_api_server_is_passed_on_once():
    model, hello = running()
    warning, repaired = Notice(effects.SERVER_WARNING, "it is deprecated"), Notice("Repaired", "it is back")
    seen = model.observe(hello, hello.record)
    first = effects.heard(seen, seen.record, (warning, warning, repaired))
    second = effects.heard(seen, first.record, (warning, repaired))
    assert (first.notices, second.notices) == ((warning, repaired), (repaired,))
    assert second.record is first.record


def test_later_phases_and_custom_resources_go_before_the_workloads_that_serve_them():
    phases = {("", "ServiceAccount"): 1, ("apps", "Deployment"): 0, ("x.org", "Near"): 0, ("x.org", "Late"): 1}
    phases["admissionregistration.k8s.io", "ValidatingWebhookConfiguration"] = 0
    entries = {Ref(*kind, "a", "b"): Entry(api_version="v1", phase=phase) for kind, phase in phases.items()}
    kinds = [ref.kind for _, batch in removal_order(entries) for ref in batch]
    assert kinds == ["ValidatingWebhookConfiguration", "Late", "Near", "Deployment", "ServiceAccount"]


@pytest.mark.parametrize(
    ("metadata", "outcome", "listed", "keep", "expected"),
    [
        ({}, "Healthy", False, "true", True),
        ({}, "Healthy", True, "true", False),
        ({}, "Progressing", False, "true", False),
        ({}, "Healthy", False, "false", False),
        ({"generation": 2}, "Healthy", False, "true", False),
        ({"deletionTimestamp": "now"}, "Healthy", False, "true", False),
    ],
)
def test_an_operand_lets_go_only_of_what_it_keeps_and_no_rollback_can_need(metadata, outcome, listed, keep, expected):
    kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    claim = kind | {"metadata": {"namespace": "a", "name": "data", "annotations": {labels.KEEP: keep}}}
    objects = [kind | {"namespace": "a", "name": ref_of(claim).name if listed else "other"}]
    status = {"observedGeneration": 1, "history": [{"outcome": outcome}], "objects": objects}
    assert has_let_go({"metadata": {"generation": 1, **metadata}, "status": status}, claim) is expected
    assert not has_let_go({"metadata": {"generation": 1}, "status": status | {"soakingUntil": "later"}}, claim)
    assert has_let_go(None, claim)
