"""What the caches keep of the events that they are given, and whom they wake. No watch runs."""

import asyncio
import gc
import random
import tracemalloc
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from outlast.api import labels, limits
from outlast.api.objects import Key, Ref, condition_of
from outlast.api.record import Entry, Record, Revision
from outlast.controllers.caches import CachedSurroundings, Caches
from outlast.controllers.operand.dependencies import dependencies_of
from outlast.controllers.operand.independence import Independence
from outlast.controllers.operand.reconciler import OperandReconciler
from outlast.controllers.operand.results import Results
from outlast.kube import resources
from outlast.kube.informer import Informer
from outlast.kube.shelf import Space
from outlast.lifecycle.apply import wanted_objects
from outlast.lifecycle.revise import config_digests
from outlast.records.store import record_name

VICTIM = Key("quiet", "hello")
REVISION = "deployment.kubernetes.io/revision"


class Fed:
    def __init__(self) -> None:
        self.woken = []
        self.caches = Caches(None, lambda key, urgent=False: self.woken.append(key))
        self.managed = self.caches.mirror.watch(resources.CONFIG_MAPS)
        self._version = 0
        for informer in (self.caches.operands, self.caches.records):
            informer._listed.set()

    def give(self, informer, namespace, name, *, type="MODIFIED", metadata=None, **body) -> None:
        self._version += 1
        identity = {"namespace": namespace, "name": name, "uid": name, "resourceVersion": str(self._version)}
        age = {"generation": self._version, "creationTimestamp": f"{self._version:010}"}
        kind = {"apiVersion": informer.resource.api_version, "kind": informer.resource.kind}
        informer._receive(type, {**kind, "metadata": identity | age | (metadata or {}), **body})

    def operand(self, key, type="MODIFIED", **spec) -> None:
        self.give(self.caches.operands, *key, type=type, spec={"package": "p", **spec})

    def record(self, key, type="MODIFIED", **body) -> None:
        self.give(self.caches.records, labels.STATE_NAMESPACE, record_name(key), type=type, **body)

    def labelled(self, namespace, name, owner, type="MODIFIED", metadata=None, **body) -> None:
        marked = {"labels": labels.owner_labels(*owner), **(metadata or {})}
        self.give(self.managed, namespace, name, type=type, metadata=marked, **body)


@pytest.fixture
def fed(monkeypatch):
    monkeypatch.setattr(Informer, "start", lambda self: self)
    return Fed()


def kept_by(work) -> int:
    tracemalloc.start()
    try:
        work()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def noise(size: int) -> str:
    return random.Random(size).randbytes(size // 2).hex()


LARGE = {
    "operands": lambda fed, name, text: fed.operand(Key("noisy", name), values={"text": text}),
    "annotations": lambda fed, name, text: fed.give(
        fed.caches.operands, "noisy", name, metadata={"annotations": {labels.REQUESTED_AT: text}}, spec={}
    ),
    "records": lambda fed, name, text: fed.record(Key("noisy", name), data={"data": text}),
    "secrets": lambda fed, name, text: fed.give(fed.caches.config["Secret"], "noisy", name, data={"data": text}),
    "held": lambda fed, name, text: fed.labelled(
        "noisy", name, VICTIM, metadata={"deletionTimestamp": "now", "finalizers": [text, labels.FINALIZER]}
    ),
}


@pytest.mark.parametrize("kind", LARGE)
async def test_memory_does_not_grow_with_what_objects_hold(fed, kind):
    text = noise(1_400_000)
    assert kept_by(lambda: [LARGE[kind](fed, f"n{n}", f"{n}{text}") for n in range(20)]) < 20 * 5 * limits.KIB


async def test_objects_that_name_no_operand_are_not_held_whole(fed):
    text, owner = noise(20_000), Key("noisy", "nobody")

    def forge():
        for number in range(200):
            fed.labelled("noisy", f"n{number}", owner, data={"text": text})

    assert kept_by(forge) < 200 * limits.KIB * 1.5


async def test_a_label_forged_in_another_namespace_wakes_only_an_operand_that_has_objects_there(fed):
    fed.operand(VICTIM)
    fed.record(VICTIM)
    inventory = {"/ConfigMap/target/c": Entry(api_version="v1")}
    fed.caches.note_reach(VICTIM, Record(**VICTIM._asdict(), spec={}, inventory=inventory))
    fed.woken.clear()
    fed.labelled("noisy", "a", VICTIM, metadata={"deletionTimestamp": "now", "finalizers": [labels.FINALIZER]})
    fed.labelled("noisy", "b", Key("quiet", "nobody"))
    assert {key.namespace for key in (*fed.woken, *fed.caches.held)} == {"noisy"}
    fed.labelled("target", "c", VICTIM)
    assert fed.woken[-1] == VICTIM


@pytest.mark.parametrize(
    ("annotations", "is_urgent"),
    [
        ({"ours": "1", REVISION: "2", "added": "1"}, False),
        ({"ours": "2", REVISION: "1"}, True),
        ({REVISION: "1"}, True),
    ],
)
async def test_an_edit_to_an_annotation_is_repaired_first_unless_kubernetes_makes_it(fed, annotations, is_urgent):
    fed.operand(VICTIM)
    fed.labelled(*VICTIM, VICTIM, metadata={"annotations": {"ours": "1", REVISION: "1"}})
    fed.caches._wake = wake = Mock()
    fed.labelled(*VICTIM, VICTIM, metadata={"annotations": annotations})
    wake.assert_called_once_with(VICTIM, urgent=is_urgent)


def test_many_namespaces_together_have_a_bounded_memory_for_the_results_of_rules():
    results, keys = Results(Space(each=1000, total=3000)), [Key(f"team{number}", "a") for number in range(20)]
    for key in keys * 2:
        results.keep(key, "signature", "result", 1000)
    assert [key for key in keys if results.get(key, "signature")] == keys[:3]
    assert results.get(keys[0], "another signature") is None

    results.forget(keys[0])
    results.keep(keys[-1], "signature", "result", 1000)
    assert results.get(keys[-1], "signature") == "result"


async def test_a_dependent_is_woken_only_when_readiness_changes(fed):
    hub, spoke, spec = Key("a", "hub"), Key("a", "spoke"), {"dependsOn": [{"name": "hub"}]}
    fed.operand(hub)
    fed.operand(spoke, **spec)
    assert "hub, which is not Ready" in str(dependencies_of(fed.caches.roster, spoke, spec).unready)
    fed.woken.clear()
    fed.operand(hub, values={"edited": True})
    assert spoke not in fed.woken
    fed.operand(hub, "DELETED")
    assert spoke in fed.woken
    fed.caches.stop()


async def test_nothing_is_left_of_what_has_come_and_gone(fed):
    def cycle(first):
        for number in range(first, first + 300):
            key = Key(f"space{number}", f"n{number}")
            for type in ("MODIFIED", "DELETED"):
                fed.labelled(*key, key, type)
                fed.operand(key, type)
                fed.record(key, type)
            fed.caches.interests.note(key, ("package", number))
            fed.caches.interests.clear(key)
            fed.caches.mirror.forget(key)
        fed.woken.clear()

    cycle(0)
    assert kept_by(lambda: cycle(1000)) < 10 * limits.KIB


async def test_an_installers_label_wakes_only_the_operands_that_need_that_object(fed):
    independence = Independence(None, "outlast-system", fed.caches.interests)
    independence._synced = True
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": VICTIM._asdict(), "spec": {"serviceAccountName": "used"}}
    accounts = independence._informers[0]
    assert (await independence.check(VICTIM, [pod])).status == "True"
    fed.give(accounts, "noisy", "used")
    assert not fed.woken
    fed.give(accounts, VICTIM.namespace, "used")
    assert fed.woken == [VICTIM]
    assert (await independence.check(VICTIM, [pod])).reason == "NeedsInstallerObject"
    fed.give(accounts, VICTIM.namespace, "used", type="DELETED")
    assert (await independence.check(VICTIM, [pod])).status == "True"


@pytest.mark.parametrize("token", ["", "\N{ROCKET}" * limits.REQUEST_CHARS], ids=["plain", "long-status"])
async def test_refusing_a_stub_asks_for_no_further_pass(fed, token):
    """A dict stands in for the API server."""
    key, caches = Key("noisy", "large"), fed.caches
    caches.roster.namespace_is(key.namespace, {"metadata": {"annotations": {labels.MAX_OPERANDS: "0"}}})
    metadata = {"generation": 1, "creationTimestamp": "0", "annotations": {labels.REQUESTED_AT: token, "other": "x"}}
    stored = {"spec": {"package": "p", "values": {"text": noise(200_000)}}}
    fed.give(caches.operands, *key, metadata=metadata, **stored)

    async def patch(resource, _namespace, _name, operations, subresource):
        written = metadata | key._asdict() | {"uid": key.name, "resourceVersion": "100"}
        kind = {"apiVersion": resource.api_version, "kind": resource.kind}
        return stored | kind | {"metadata": written, subresource: operations[-1]["value"]}

    caches.api = SimpleNamespace(patch=patch)
    reconciler = OperandReconciler(Mock(caches=caches))
    assert [await reconciler.reconcile(key) for _ in range(2)] == [None, None]
    assert condition_of(caches.operands.get(*key), "Ready")["reason"] == "LimitExceeded"


def many_sources(fed, site):
    refs = [Ref("", "ConfigMap", VICTIM.namespace, f"n{number}") for number in range(1000)]
    for ref in refs:
        marked = {"labels": {labels.WATCH: "true"}}
        fed.give(fed.caches.config[ref.kind], ref.namespace, ref.name, metadata=marked, data={"k": "x" * 30_000})
    return config_digests(site, refs)


def many_budgets(fed, site):
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["other"]}]}
    budget, pods = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}, {"labels": {"app": "a"}}
    for number in range(1000):
        metadata = {"namespace": VICTIM.namespace, "name": f"n{number}"}
        fed.caches.budgets.add(budget | {"metadata": metadata, "spec": {"selector": selector}})
    metadata = VICTIM._asdict() | {"annotations": {labels.ADDED: "true"}}
    added = budget | {"metadata": metadata, "spec": {"selector": {"matchLabels": pods["labels"]}}}
    spec = {"template": {"metadata": pods}}
    workload = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
    return wanted_objects(site, Revision(version="1.0.0", objects=[workload, *[added] * 20]))


@pytest.mark.parametrize("work", [many_sources, many_budgets])
async def test_other_tasks_run_while_a_pass_reads_much_from_the_caches(fed, work):
    reading = asyncio.ensure_future(work(fed, SimpleNamespace(around=CachedSurroundings(fed.caches, VICTIM))))
    turns = 0
    while not reading.done():
        turns += 1
        await asyncio.sleep(0)
    assert reading.result()
    assert turns > 3


@pytest.fixture
def overfull(fed, monkeypatch):
    """A namespace that may have two Operands, and has been given nine."""
    monkeypatch.setattr(limits, "NAMESPACE_REFUSED", 3)
    fed.caches.roster.namespace_is("noisy", {"metadata": {"annotations": {labels.MAX_OPERANDS: "2"}}})
    keys = [Key("noisy", f"n{number}") for number in range(9)]
    for key in keys:
        fed.give(fed.caches.operands, *key, metadata={"finalizers": [labels.FINALIZER]}, spec={})
    return keys


async def test_only_so_many_refused_operands_are_held_but_every_one_that_runs(fed, overfull):
    assert fed.caches.operands.keys() == overfull[:5]

    recorded, has_run = Key("noisy", "recorded"), Key("noisy", "has-run")
    fed.record(recorded)
    fed.give(fed.caches.operands, *has_run, spec={}, status={"history": [{"revision": 1}]})
    for key in (recorded, overfull[4], VICTIM):
        fed.operand(key)
    assert set(fed.caches.operands.keys()) == {*overfull[:5], recorded, has_run, VICTIM}


@pytest.mark.parametrize("is_raised", [False, True], ids=["deleted", "limit raised"])
async def test_operands_that_were_passed_over_are_listed_again_once_there_is_room(fed, overfull, is_raised):
    for key in overfull[:2]:
        fed.operand(key, "DELETED")
    assert not fed.caches.operands._is_list_due

    if is_raised:
        fed.caches.roster.namespace_is("noisy", None)
    else:
        fed.operand(overfull[2], "DELETED")
    assert fed.caches.operands._is_list_due


async def test_past_its_limit_on_records_a_namespace_renders_nothing_until_one_goes(fed):
    small, orphan, new = (Key("noisy", name) for name in ("small", "orphan", "new"))
    roster = fed.caches.roster
    for key in (small, new, VICTIM):
        fed.operand(key)
    fed.record(small, data={"data": "AAAA"})
    assert roster.refusal_of_render(small) is None

    parts = ",".join(["part"] * (limits.NAMESPACE_RECORD_BYTES // (900 * limits.KIB) + 1))
    fed.record(orphan, metadata={"annotations": {"outlast.dev/parts": parts}})
    assert "128 MiB for the records" in str(roster.refusal_of_render(small))
    assert labels.MAX_RECORD_BYTES in str(roster.refusal(new))
    assert roster.refusal(small) is roster.refusal_of_render(VICTIM) is None

    fed.woken.clear()
    fed.record(orphan, "DELETED")
    assert {small, new} <= set(fed.woken)
    assert roster.refusal(new) is roster.refusal_of_render(small) is None
