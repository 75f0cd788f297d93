"""Pacing many Operands onto a new version. A pod of the image `slow` becomes ready only when a test releases it."""

import pytest

from testkit.harness.looking import image_of, runs
from testkit.harness.waiting import eventually
from testkit.sample import PARAMETERS, app
from testkit.sample_chart import app_chart


@pytest.fixture
def first(publish):
    return publish(app(), parameters=PARAMETERS)


@pytest.fixture
def fleet(first, create_operand):
    def create(names, wave=0, **spec):
        labels = {"outlast.dev/wave": str(wave)}
        operands = [create_operand(first, name, labels=labels, version="*", **spec) for name in names]
        for operand in operands:
            operand.wait()
        return operands

    return create


def on(image, operands):
    return "".join(operand.name for operand in operands if image_of(operand) == image)


def holds_at(expected, operands):
    eventually(lambda: len(on("slow", operands)) >= len(expected))
    for operand in operands:
        operand.next_pass()
    assert on("slow", operands) == expected


def finish(*operands):
    for operand in operands:
        labels = f"app={operand.name}"
        eventually(lambda o=operand: any(pod["spec"]["containers"][0]["image"] == "slow" for pod in o.pods()))
        operand.cluster.release_pods(operand.namespace, labels)
        eventually(lambda o=operand: runs(o, "1.1.0"))


def counts(template):
    return tuple(template.status().get(field, 0) for field in ("updated", "updating", "waiting", "failed"))


def test_one_moves_first_then_as_many_as_the_limit_wave_by_wave(cluster, first, fleet):
    [a], (w, x, y, z) = fleet("a", wave=1), fleet("wxyz")
    everyone = [a, w, x, y, z]
    second = first.release("1.1.0", app("slow"), rollout={"maxConcurrent": "40%"})
    holds_at("w", everyone)
    a.wait("UpgradePending", True, "AwaitingRollout", "1.1.0")
    assert runs(a, "1.0.0")
    finish(w)
    holds_at("wxy", everyone)
    eventually(lambda: counts(second) == (1, 2, 2, 0))
    header, row = (line.split() for line in cluster.kubectl("get", "operandtemplate", second.name).splitlines())
    assert [row[header.index(column)] for column in ("UPDATED", "WAITING", "FAILED")] == ["1", "2", "0"]
    finish(x, y)
    holds_at("wxyz", everyone)
    finish(z, a)
    eventually(lambda: counts(second) == (5, 0, 0, 0))


@pytest.mark.parametrize(("form", "allowed"), [("Jinja", 0), ("Jinja", 1), ("chart", 1)])
def test_a_bad_release_hurts_no_more_than_it_may_and_a_good_one_passes_it(publish, first, fleet, form, allowed):
    def release(version, image, **rollout):
        if form == "chart":  # where it is the hook before the upgrade that crashes, which needs no timeout
            packed = app_chart(version, "app:2", migration=image)
            return publish(None, version, first.package, chart=packed, rollout=rollout | {"timeout": "1m"})
        return first.release(version, app(image), rollout=rollout)

    operands = fleet("abcd")
    hurt, spared = operands[: allowed + 1], operands[allowed + 1 :]
    bad = release("1.1.0", "crash", maxConcurrent=3, maxFailures=allowed, timeout="1s")
    for operand in hurt:
        operand.wait("Ready", False, "RolledBack")
    for operand in spared:
        operand.wait("UpgradePending", True, "RolloutHalted")
        assert runs(operand, "1.0.0")
        assert operand.object("Deployment")["metadata"]["generation"] == 1
    eventually(lambda: bad.status().get("halted") and counts(bad) == (0, 0, len(spared), len(hurt)))
    release("1.2.0", "app:2", maxConcurrent=3)
    eventually(lambda: all(runs(operand, "1.2.0") for operand in operands))


@pytest.mark.parametrize("how", ["request", "maxFailures"])
def test_a_halted_rollout_can_be_resumed(first, fleet, how):
    a, b = fleet("ab")
    second = first.release("1.1.0", app("slow"), rollout={"timeout": "2s"})
    b.wait("UpgradePending", True, "RolloutHalted")
    second.patch(rollout={"timeout": "1m", "maxConcurrent": 2, "maxFailures": int(how == "maxFailures")})
    if how == "request":
        eventually(lambda: second.status()["observedGeneration"] == second.get()["metadata"]["generation"])
        b.next_pass()
        assert image_of(b) == "app:1"
        second.reconcile()
    eventually(lambda: not second.status().get("halted"))

    def b_is_updated():
        a.cluster.release_pods(a.namespace)
        return runs(b, "1.1.0")

    eventually(b_is_updated)


def test_an_operand_that_was_unhealthy_halts_nobody(first, fleet, create_operand):
    broken = create_operand(first, "a", version="*", values={"image": "crash"})
    broken.wait("Healthy", False, "Unhealthy")
    others = fleet("bc")
    second = first.release("1.1.0", app("app:2"), rollout={"maxConcurrent": 1})
    eventually(lambda: all(runs(operand, "1.1.0") for operand in others))
    broken.patch(timeout="1s")
    eventually(lambda: counts(second) == (2, 0, 0, 1))
    assert not second.status().get("halted")


OWN_GATE = {
    "condition": "Pinned",
    "target": {"kind": "Deployment"},
    "celExpressions": ["object.spec.template.spec.containers[0].image == 'app:1'"],
    "gatesReady": True,
}


def test_an_operands_own_rule_halts_nobody(first, fleet):
    [picky], [other] = fleet("a", conditionRules=[OWN_GATE]), fleet("b")
    picky.patch(timeout="15s")  # the pods must be up by then, or they are named as the cause and not the rule
    picky.wait()
    second = first.release("1.1.0", app("app:2"), rollout={"maxConcurrent": 1})
    picky.wait("Ready", False, "RolledBack", "Pinned")
    eventually(lambda: runs(other, "1.1.0") and counts(second)[:2] == (1, 0))
    assert not second.status().get("halted")


def test_an_operands_own_timeout_halts_nobody(first, fleet):
    [hasty], [other] = fleet("a", timeout="1s"), fleet("b")
    second = first.release("1.1.0", app("slow"), rollout={"maxConcurrent": 1, "timeout": "1m"})
    hasty.wait("Ready", False, "RolledBack")
    finish(other)
    assert not second.status().get("halted")


def test_an_operand_that_cannot_move_holds_nobody_up(first, fleet):
    [asleep], [unapproved], [other] = fleet("a"), fleet("b", approvedVersions=["1.0.0"]), fleet("c", wave=1)
    asleep.patch(suspend=True)
    asleep.wait(status=None)
    first.release("1.1.0", app("app:2"), rollout={"maxConcurrent": 1})
    eventually(lambda: runs(other, "1.1.0"))
    assert on("app:1", [asleep, unapproved]) == "ab"


@pytest.mark.exclusive
def test_the_limit_holds_when_the_operator_is_killed_in_mid_rollout(operator, first, fleet):
    early, late = fleet("xyz"), fleet("ab", wave=1)
    everyone = [*early, *late]
    second = first.release("1.1.0", app("slow"), rollout={"maxConcurrent": 2})
    finish(early[0])
    holds_at("xyz", everyone)
    # Now the waiting ones sort first, so only what was recorded keeps them from moving.
    for operand in late:
        operand.cluster.patch("Operand", operand.name, operand.namespace, {"metadata": {"labels": None}})
    operator.kill()
    operator.start()
    for operand in late:
        operand.reconcile()
    holds_at("xyz", everyone)
    finish(early[1])
    holds_at("xyza", everyone)
    finish(early[2], *late)
    eventually(lambda: counts(second) == (5, 0, 0, 0))


@pytest.mark.exclusive
def test_a_halt_holds_when_the_operator_is_killed(operator, first, fleet):
    a, b = fleet("ab")
    first.release("1.1.0", app("crash"), rollout={"timeout": "1s"})
    b.wait("UpgradePending", True, "RolloutHalted")
    eventually(lambda: image_of(a) == "app:1")
    operator.kill()
    operator.start()
    b.reconcile()
    b.next_pass()
    assert on("app:1", [a, b]) == "ab" and b.matching("UpgradePending", True, "RolloutHalted")
