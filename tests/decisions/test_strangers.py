"""What a teardown and a first render do about objects that the record does not have. The API is a stand-in."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest

from outlast.api import labels
from outlast.api.errors import OwnershipConflict, RecordLost
from outlast.api.objects import key_of
from outlast.api.record import HookRun, Record, Revision
from outlast.decisions.adoption.leave import Permit
from outlast.decisions.operand import actions, effects, inventory
from outlast.decisions.operand.decide import decide
from outlast.decisions.operand.proposals import Inputs
from outlast.decisions.operand.revisions import mirrored
from outlast.decisions.operand.status import status_of
from outlast.decisions.ownership import SEALED, holds
from outlast.kube.mirror import View
from outlast.lifecycle import choosing, revise, teardown
from outlast.lifecycle.hooks import deletion
from outlast.lifecycle.hooks.run import Stepped
from outlast.lifecycle.objects.outcome import Outcome
from outlast.lifecycle.rebuild import rebuild
from outlast.lifecycle.site import Site
from outlast.rendering import generated
from tests.decisions.operand.model import Model
from tests.decisions.test_ownership import APPLIED, live


def manifest(kind, api_version="v1", name="x", **annotations):
    metadata = {"name": name, "namespace": "a", "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


class StandInApi:
    """Holds these objects. A kind stands for its own resource."""

    def __init__(self, *objects):
        self.objects, self.discovery = objects, self

    async def resource_of(self, obj):
        return obj["kind"]

    async def survey(self):
        kinds = {("", obj["kind"]): obj["kind"] for obj in self.objects}
        return SimpleNamespace(preferred=kinds, listable=list(kinds))

    async def get(self, kind, namespace, name):
        kind = getattr(kind, "kind", kind)
        return next((obj for obj in self.objects if (obj["kind"], key_of(obj)) == (kind, (namespace, name))), None)

    async def list(self, kind, namespace, keep, **_):
        found = (obj for obj in self.objects if obj["kind"] == kind and namespace in ("", key_of(obj).namespace))
        return list(filter(keep, found))


def site_of(record, *objects):
    return Site(record, record.operand_spec, View(StandInApi(*objects)), None)


ACCOUNT = manifest("ServiceAccount")
OURS, THEIRS = (obj | {"kind": "ServiceAccount"} for obj in (live(APPLIED), live([], None, None)))
ACCOUNTS = {"none": ([], True), "its own": ([OURS], True), "someone else's": ([THEIRS], False)}


def failed_install(objects, hooks=(), run=None):
    revision = Revision(version="1.0.0", objects=objects, hooks=list(hooks))
    record = Record(namespace="a", name="hello", spec={"package": "app"}, current=revision, hook_run=run)
    return inventory.entered(record, [ACCOUNT])


@pytest.mark.parametrize("account", ACCOUNTS)
def test_the_teardown_job_of_a_failed_install_does_not_run_as_the_account_that_was_in_its_way(monkeypatch, account):
    (there, is_run), made = ACCOUNTS[account], []

    async def converge(site, obj, revision, may_repair):
        made.append(obj)
        return Outcome()

    monkeypatch.setattr(teardown, "converge", converge)
    record = failed_install([ACCOUNT, manifest("Job", "batch/v1", **{labels.HOOK: "teardown"})])
    progress = asyncio.run(teardown._run_hooks(site_of(record, *there), 0))
    assert bool(made) is is_run
    assert is_run or "ServiceAccount a/x is someone else's" in progress.notices[0].message


@pytest.mark.parametrize("account", ACCOUNTS)
@pytest.mark.parametrize("is_hook", [False, True])
def test_nor_does_a_charts_delete_hook(monkeypatch, account, is_hook):
    (there, is_run), taken = ACCOUNTS[account], []

    async def take(site, revision, step):
        taken.append(step)
        return Stepped(site.record)

    monkeypatch.setattr(deletion, "take", take)
    hooks = [manifest("ServiceAccount", **{"helm.sh/hook": "pre-install"})] * is_hook
    hooks.append(manifest("Job", "batch/v1", **{"helm.sh/hook": "pre-delete"}))
    record = failed_install([] if is_hook else [ACCOUNT], hooks, HookRun(operation="delete", started=0))
    asyncio.run(deletion.run_delete_hooks(site_of(record, *there), "pre", 0))
    assert bool(taken) is is_run


@pytest.mark.parametrize("finalizers", [[], [labels.FINALIZER]], ids=["created again", "restored without its status"])
def test_an_operand_with_no_record_finds_what_it_left_in_a_target_namespace(monkeypatch, finalizers):
    """Only a rebuilt record keeps the passwords that live Secrets hold."""
    model, left = Model(), live(APPLIED, namespace="b", keep=True)
    model.publish("1.0.0")
    hello = model.create()
    hello.operand["metadata"]["finalizers"] = finalizers
    site = site_of(mirrored(None, hello.operand, 0), left)

    async def observe(site, operand, world, is_stored):
        return model.observe(hello, site.record, is_stored)

    async def render(*_):
        return Revision(version="1.0.0", objects=[live([], digest="new", namespace="b")])

    async def choose():
        world, seen = SimpleNamespace(template=render), model.observe(hello, site.record, is_stored=False)
        for _ in range(8):
            match action := decide(seen):
                case actions.Rebuild():
                    seen = await choosing.rebuilt(site, seen, world)
                case actions.Render():
                    seen = await choosing.rendered(site.with_record(seen.record), seen, action, world, None)
                case _:
                    return seen
        raise AssertionError("it never chooses a revision")

    monkeypatch.setattr(choosing, "observe", observe)
    monkeypatch.setattr(choosing, "render_with_policies", render)
    record = asyncio.run(choose()).record
    assert record.rebuilt and list(record.inventory) == ["/ConfigMap/b/x"]
    site = replace(site, view=View(StandInApi(left | {"metadata": left["metadata"] | {"managedFields": []}})))
    assert not asyncio.run(choose()).record.rebuilt, "labels alone are not believed"


def password_secret(text, **options):
    secret = live(APPLIED, keep=True, **options) | {"kind": "Secret", "data": {"password": generated.encode(text)}}
    generated.locate(secret, {"secret:password": text})
    return secret


async def successor(*kept, adopt=True):
    """A new Operand with the name of one that had `adopt`, after the rebuild that its first render asks for."""
    operand = Model().create().operand
    operand["spec"]["adopt"] = adopt
    record = await rebuild(StandInApi(*kept), mirrored(None, operand, 0), operand)
    return replace(site_of(record, *kept), around=SimpleNamespace(is_offered=lambda _: False), permit=Permit())


async def passwords_of(site):
    async def render(request):
        values = {"secret:password": "new-password", **request.generated}
        objects = [password_secret(values["secret:password"])]
        empty = dict.fromkeys(("hooks", "rules", "sensitive", "warnings", "looked_up"), ())
        return SimpleNamespace(generated=values, objects=objects, size=0, outputs={}, origins={}, **empty)

    async def survey():
        return SimpleNamespace(version="", apis=(), scopes={})

    site.api.survey = survey
    template = SimpleNamespace(chart=None, package="app", version="1.0.0", parameters={}, rollback=True)
    revision = await revise.render(site, SimpleNamespace(render=render), template, "one", Inputs({}, {}))
    return revision.generated


KEPT_CLAIM = live(APPLIED, digest=SEALED, keep=True) | {"kind": "PersistentVolumeClaim"}
KEPT_CLAIM["metadata"]["uid"] = "2"
KEPT_SECRET = password_secret("old-password", digest=SEALED)


async def test_no_new_password_is_generated_for_the_data_that_an_adopting_operand_kept():
    with pytest.raises(RecordLost, match="PersistentVolumeClaim a/x was kept from an earlier Operand"):
        await passwords_of(await successor(KEPT_CLAIM))
    assert await passwords_of(await successor(KEPT_CLAIM, KEPT_SECRET)) == {"secret:password": "old-password"}


async def test_what_an_adopting_operand_kept_stays_closed_until_it_may_be_adopted():
    site = await successor(KEPT_CLAIM, KEPT_SECRET)
    assert not site.record.generated and not any(holds(site.record, obj) for obj in (KEPT_CLAIM, KEPT_SECRET))
    with pytest.raises(OwnershipConflict, match="is not adopted: unchecked"):  # and no advice to replace the password
        await passwords_of(replace(site, permit=Permit("unchecked")))


async def test_a_successor_without_adopt_records_no_password_that_it_would_use_once_adopt_is_set():
    with pytest.raises(RecordLost):
        await passwords_of(await successor(KEPT_CLAIM, adopt=False))
    with pytest.raises(OwnershipConflict, match=r"set spec\.adopt"):
        await passwords_of(await successor(KEPT_CLAIM, KEPT_SECRET, adopt=False))


def test_a_conflict_that_a_render_meets_is_reported_like_any_other():
    model = Model()
    model.publish("1.0.0")
    hello = model.create()
    seen = model.observe(hello, mirrored(None, hello.operand, 0), is_stored=False)
    seen = effects.rendered(seen, OwnershipConflict("set spec.adopt"))
    seen = effects.taken(seen, decide(seen))
    ready = status_of(seen).wire()["conditions"][0]
    assert isinstance(decide(seen), actions.Rest)
    assert (ready["status"], ready["reason"], ready["message"]) == ("False", "OwnershipConflict", "set spec.adopt")
