"""The operator is killed after each write in turn.

One kill stands for many. The proxy lets the k-th Operand's first k writes reach the API server, and loses the reply to
the last and every write after it. For each Operand, the cluster is then as a kill at that moment would have left it.
"""

import base64
import random
import sys
from collections import Counter

import pytest

from testkit.harness.handles import Template
from testkit.harness.installation import STATE_NAMESPACE
from testkit.harness.proxy import Call, Lose
from testkit.harness.waiting import eventually
from tests.cluster.faults import stages
from tests.cluster.faults.fleet import Fleet
from tests.cluster.faults.releases import publish_app, publish_chart
from tests.cluster.formats.capture import SMALL_PARTS

pytestmark = pytest.mark.exclusive


class Cutter:
    """`plan` gives each namespace the sort of write to count, and after how many of them it is cut off."""

    def __init__(self, fleet: Fleet, plan: dict[str, tuple[str, int]]) -> None:
        self.cut: set[str] = set()
        self.counts: Counter[tuple[str, str]] = Counter()
        self._fleet, self._plan = fleet, plan

    def __call__(self, call: Call) -> Lose | None:
        namespace = self._fleet.concerned(call) if call.is_write else None
        if namespace is None:
            return None
        if namespace in self.cut:
            return Lose.REQUEST
        # How many statuses are written depends on timing, so they are counted apart, and shift no other write.
        for sort in ("status",) if call.subresource else ("object", call.namespace):
            self.counts[namespace, sort] += 1
            if self._plan.get(namespace) == (sort, self.counts[namespace, sort]):
                self.cut.add(namespace)
                return Lose.REPLY
        return None


class Victims:
    """Operands of one package. `points` says, for each sort of write, after how many at most one is cut off."""

    def __init__(self, life, operator, package, create_namespace, points: dict[str, int]) -> None:
        self.life, self.points = life, points
        sorts = [(sort, k) for sort, most in points.items() for k in range(1, most + 1)]
        self.plan = {create_namespace(f"{sort}-{k}"): (sort, k) for sort, k in sorts}
        self.fleet = Fleet(operator, package, create_namespace("undisturbed"), list(self.plan))

    def assert_no_write_was_spared(self, stage: stages.Stage, cutter: Cutter) -> None:
        print(f"{stage.name}: cut off after each of {len(cutter.cut)} writes")
        for sort in self.points.keys() - {"status"}:
            writes = cutter.counts[self.fleet.undisturbed, sort]
            assert 0 < writes <= self.points[sort], f"the {stage.name} takes {writes} writes; raise the points"
        assert len(cutter.cut) > 2


def crash_through(operator, proxy, *groups: Victims, **options) -> None:
    """The groups go through their stages side by side, and share each kill."""
    for current in zip(*(group.life for group in groups), strict=True):
        rounds = [(g, stage, Cutter(g.fleet, g.plan)) for g, stage in zip(groups, current, strict=True)]
        proxy.rule = lambda call, rounds=rounds: next(filter(None, (cutter(call) for *_, cutter in rounds)), None)
        for group, stage, _ in rounds:
            group.fleet.begin(stage)
        for group, stage, cutter in rounds:
            group.fleet.wait(stage, besides=cutter.cut)
        operator.kill()
        for group, stage, cutter in rounds:
            group.assert_no_write_was_spared(stage, cutter)
        proxy.heal()
        operator.start(server=proxy.url, **options)
        for group, stage, _ in rounds:
            group.fleet.wait(stage)


def test_a_kill_after_any_write_changes_no_outcome(proxied, proxy, publish, create_namespace):
    crash_through(
        proxied,
        proxy,
        Victims(stages.LIFE, proxied, publish_app(publish).package, create_namespace, {"object": 23, "status": 3}),
        Victims(stages.LIFE_OF_A_CHART, proxied, publish_chart(publish).package, create_namespace, {"object": 24}),
    )


def test_a_kill_between_the_parts_of_a_large_record_loses_and_leaks_none(proxied, proxy, publish, create_namespace):
    # With parts this small, every save of the record takes two Secrets, and no megabytes need to move.
    noise = base64.b64encode(random.Random(1).randbytes(800)).decode()
    bulk = f"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: bulk}}\ndata: {{noise: '{noise}'}}\n"
    package, program = publish_app(publish, bulk).package, (sys.executable, "-c", SMALL_PARTS)
    proxied.restart(server=proxy.url, program=program)
    life = (stages.INSTALL, stages.TEARDOWN)
    victims = Victims(life, proxied, package, create_namespace, {STATE_NAMESPACE: 8})
    crash_through(proxied, proxy, victims, program=program)


def test_a_kill_after_the_template_is_archived_leaves_one_good_copy(cluster, proxied, proxy, publish, namespace):
    def copies() -> set[str]:
        found = cluster.list("Secret", STATE_NAMESPACE, "outlast.dev/state=template")
        return {secret["metadata"]["name"] for secret in found}

    fleet, before = Fleet(proxied, publish_app(publish).package, namespace, []), copies()
    proxy.rule = lambda call: Lose.REPLY if call.is_write and b'"name":"template.' in call.body else None
    fleet.begin(stages.INSTALL)
    archived = eventually(lambda: copies() - before)
    proxied.kill()
    proxy.heal()
    proxied.start(server=proxy.url)
    fleet.wait(stages.INSTALL)
    assert copies() - before == archived


def test_parts_that_a_kill_leaves_of_a_template_are_collected(cluster, proxied, proxy, publish, create_namespace):
    def parts() -> set[str]:
        found = cluster.list("Secret", STATE_NAMESPACE, "outlast.dev/state=part")
        return {part["metadata"]["name"] for part in found if not part["metadata"].get("ownerReferences")}

    def install(seed: int) -> tuple[Template, Fleet]:
        template = publish_app(publish, f"# {base64.b64encode(random.Random(seed).randbytes(3000)).decode()}\n")
        fleet = Fleet(proxied, template.package, create_namespace("parts"), [])
        fleet.begin(stages.INSTALL)
        return template, fleet

    program = (sys.executable, "-c", SMALL_PARTS)
    proxied.restart(server=proxy.url, program=program)
    install(1)[1].wait(stages.INSTALL)
    in_use = parts()

    # A kill before the head is written leaves the same as one after it is deleted: parts that nothing names.
    proxy.rule = lambda call: Lose.REQUEST if call.is_write and b'"name":"template.' in call.body else None
    template, _ = install(2)
    eventually(lambda: proxy.faults)
    proxied.kill()
    assert parts() > in_use > set()
    template.delete(wait=True)
    proxy.heal()
    proxied.start(server=proxy.url, program=program)
    eventually(lambda: parts() == in_use, timeout=10)
