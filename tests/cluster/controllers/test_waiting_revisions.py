"""What an Operand does while an upgrade waits, is refused or is interrupted. tests/decisions/operand has each case."""

import pytest

from testkit.harness.looking import history, image_of, runs
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, app, config, workload


@pytest.fixture
def first(publish):
    return publish(app(), parameters=PARAMETERS)


@pytest.fixture
def followers(first, create_operand):
    def create(names, **spec):
        operands = [create_operand(first, name, version="*", **spec) for name in names]
        for operand in operands:
            operand.wait()
        return operands

    return create


def arrives(operand, version):
    operand.cluster.release_pods(operand.namespace, f"app={operand.name}")
    return runs(operand, version)


def test_one_that_is_pinned_back_while_it_moves_and_then_freed_stalls_nobody(first, followers):
    [a] = followers("a")
    first.release("1.1.0", app("slow"), rollout={"maxConcurrent": 1})
    eventually(lambda: image_of(a) == "slow")
    a.patch(version="1.0.0")
    eventually(lambda: runs(a, "1.0.0"))
    a.patch(version="*")
    eventually(lambda: arrives(a, "1.1.0"))


def test_failures_in_two_namespaces_halt_a_release_that_has_worked_nowhere(first, create_operand, create_namespace):
    operands = [create_operand(first, namespace=create_namespace(f"t{n}"), version="*") for n in range(3)]
    for operand in operands:
        operand.wait()
        operand.patch(timeout="1s")
        operand.wait()
    bad = first.release("1.1.0", app("slow"), rollout={"maxConcurrent": 1})
    eventually(lambda: bad.status().get("halted"))
    assert sorted(operand.object("Deployment")["metadata"]["generation"] > 1 for operand in operands) == [0, 1, 1]


def test_a_failed_revision_is_not_tried_again_while_an_upgrade_waits(first, followers):
    a, b = followers("ab")
    b.patch(values={"image": "crash"}, timeout="1s")
    b.wait("Ready", False, "RolledBack")
    before = eventually(lambda: b.matching("Healthy") and history(b)[0][1] == "Healthy" and history(b))
    first.release("1.1.0", app("slow"), rollout={"maxConcurrent": 1})
    eventually(lambda: image_of(a) == "slow")
    b.wait("UpgradePending", True, "AwaitingRollout")
    b.next_pass()
    assert (history(b), image_of(b)) == (before, "app:1")


def test_values_that_do_not_fit_a_new_version_leave_the_operand_ready_and_editable(cluster, first, followers):
    [a] = followers("a", values={"greeting": "hi"})
    renamed = {"type": "object", "properties": {"image": PARAMETERS["properties"]["image"]}}
    second = first.release("1.2.0", parameters=renamed)
    a.wait("UpgradePending", True, "ValuesDoNotFit", "1.2.0")
    a.patch(values={"image": "app:2"})
    eventually(lambda: image_of(a) == "app:2" and runs(a, "1.0.0"))
    eventually(lambda: (second.status().get("waiting"), second.status().get("failed")) == (1, 0))
    told = cluster.outlast("status", f"template/{second.name}", "--wait", check=False)
    assert "1 waiting" in told.stderr and "ValuesDoNotFit" in told.stderr


def test_a_ready_tenant_of_a_halted_rollout_has_nothing_to_wait_for(cluster, first, followers):
    _, b = followers("ab")
    first.release("1.1.0", app("crash"), rollout={"timeout": "1s"})
    b.wait("UpgradePending", True, "RolloutHalted")
    assert cluster.outlast("status", "b", "-n", b.namespace, "--wait", check=False).returncode == 0


def test_a_suspended_operand_holds_its_place_only_for_the_rollouts_timeout(first, followers):
    a, b = followers("ab")
    second = first.release("1.1.0", app("slow"), rollout={"maxConcurrent": 1})
    eventually(lambda: image_of(a) == "slow")
    a.patch(suspend=True)
    a.wait(status=None)
    second.patch(rollout={"timeout": "2s"})
    eventually(lambda: len(history(b)) > 1)


def test_a_tenants_own_broken_image_is_not_blamed_on_the_release(first, followers):
    a, b = followers("ab")
    second = first.release("1.1.0", app("slow"), rollout={"maxConcurrent": 1})
    eventually(lambda: image_of(a) == "slow")
    a.patch(values={"image": "crash"}, timeout="3s")
    a.wait("Ready", False, "RolledBack")
    eventually(lambda: arrives(b, "1.1.0"))
    assert not second.status().get("halted")


def test_a_revision_ends_though_a_refusal_came_while_it_was_in_progress(first, followers):
    [a] = followers("a")
    first.release("1.1.0", app("slow"))
    eventually(lambda: image_of(a) == "slow")
    first.release("1.2.0", app(more=config(data="{'not a key': x}")))
    a.wait("Ready", False, "ApplyFailed")
    first.release("1.3.0", app("app:2"))
    eventually(lambda: runs(a, "1.3.0"))
    assert [outcome for _, outcome in history(a)] == ["Healthy", "Failed", "Superseded", "Healthy"]


def test_the_budget_of_a_kept_workload_goes_when_a_release_drops_it(publish, create_operand):
    kept = workload(name="kept", annotations='{outlast.dev/keep: "true"}')
    first = publish(config() + kept, parameters=PARAMETERS)
    hello = create_operand(first, version="*")
    hello.wait()
    assert len(hello.objects("PodDisruptionBudget")) == 1
    first.release("1.1.0", config())
    eventually(lambda: runs(hello, "1.1.0"))
    assert hello.objects("PodDisruptionBudget") == [] and hello.object("Deployment", "kept")
