"""A stand-in for the cluster, in memory, on which the real decision, effects, status and fleet run.

Nothing happens in it unless something was woken or a timer was set, as in the operator. An image named `crash` is
unhealthy, `slow` is never ready, and `refused` fails the dry run. A version in `renames` takes no value `old`.
Of a policy only the values count: `unknown` is no parameter, and `wrong` has the wrong type.
"""

import base64
import itertools
from dataclasses import dataclass, field, replace

from outlast.api import labels
from outlast.api.errors import InvalidValues, PolicyDoesNotFit, Refused
from outlast.api.objects import Key, clone, condition_of, dig, ref_of
from outlast.api.operand import OperandSpec
from outlast.api.record import Record, Revision
from outlast.api.times import timestamp
from outlast.decisions.fleet import Fleet, rollout_of, rollout_token
from outlast.decisions.grants import with_revocations
from outlast.decisions.health.builtin import HEALTHY, Health
from outlast.decisions.health.verdict import Verdict
from outlast.decisions.operand import actions, effects, inventory
from outlast.decisions.operand.causes import with_proposals
from outlast.decisions.operand.decide import decide
from outlast.decisions.operand.facts import Dependencies, Deployed, Observation
from outlast.decisions.operand.proposals import Inputs, Offer
from outlast.decisions.operand.rebuilding import rebuilt, requested_rotations
from outlast.decisions.operand.revisions import mirrored
from outlast.decisions.operand.standing import standing_of
from outlast.decisions.operand.states import running_version, state_of
from outlast.decisions.operand.status import status_of
from outlast.decisions.policies.book import PolicyBook
from outlast.decisions.policies.proposing import with_policies
from outlast.decisions.policies.status import policy_status
from outlast.decisions.recall import changes, requests
from outlast.decisions.recall.keeping import candidates
from outlast.decisions.recall.withdrawal import with_withdrawal
from outlast.decisions.releases import release_of
from outlast.decisions.versions import Package
from outlast.rendering import generated
from outlast.rendering.hardening import checksums
from testkit.harness.invariants import violations

HEALTH = {"crash": Health("Unhealthy", "it crashes"), "slow": Health("Progressing", "it is starting")}
SETTINGS = "/ConfigMap/{}/settings"


@dataclass
class Tenant:
    operand: dict
    stored: bytes | None = None
    live: dict = field(default_factory=dict)
    settings: str = "1"  # the digest of a watched ConfigMap
    dependencies: Dependencies = field(default_factory=Dependencies)
    actions: list = field(default_factory=list)  # of all passes so far
    saves: int = 0
    past: dict = field(default_factory=dict)  # by number, every revision as it was last saved
    ailment: str | None = None  # a key of HEALTH: how its pods are, whatever their image

    @property
    def key(self):
        return Key(self.operand["metadata"]["namespace"], self.operand["metadata"]["name"])

    @property
    def record(self):
        return Record.model_validate_json(self.stored) if self.stored else None

    @property
    def state(self):
        return state_of(self.record or mirrored(None, self.operand, 0))

    @property
    def image(self):
        return self._find("Deployment", "spec", "template", "spec", "containers")[0]["image"]

    @property
    def password(self):
        return self._find("Secret", "data", "password")

    @property
    def history(self):
        return [(entry["version"], entry["outcome"]) for entry in self.operand["status"].get("history", ())]

    def reason(self, type="Ready"):
        return dig(condition_of(self.operand, type), "reason")

    def runs(self, version):
        return self.reason() == "Succeeded" and self.operand["status"]["installedVersion"] == version

    def _find(self, kind, *path):
        return next((dig(obj, *path) for ref, obj in self.live.items() if ref.kind == kind), None)


class Model:
    def __init__(self):
        self.now = 1_000_000.0
        self.tenants, self.published, self.images, self.renames = {}, {}, {}, set()
        self.spoilt, self.plans = {}, {}
        self.watchers = []  # each is called with the tenant, the action and the observation that it was decided on
        self._counter = itertools.count(1)
        self._timers = {}  # by Key, by the name of a policy, and None for the review of the package
        self.policies, self.crd_created = {}, 0  # of the policies' CRD, which is None while it is missing
        self.restart()

    # What people do.

    def publish(self, version, image="good", rollout=None, renames=False):
        spec = {"package": "app", "version": version, **({} if rollout is None else {"rollout": rollout})}
        metadata = {"name": f"app-{version}", "uid": version, "generation": 1, "annotations": {}}
        self.published[metadata["name"]] = {"metadata": metadata, "spec": spec, "digest": version}
        self.images[version] = image
        self.renames |= {version} if renames else set()
        self._wake(None, *self.tenants)

    def resume(self, version):
        self.published[f"app-{version}"]["metadata"]["annotations"][labels.REQUESTED_AT] = str(next(self._counter))
        self._wake(None, *self.tenants)

    def allow(self, version, namespaces):
        self.published[f"app-{version}"]["spec"]["allowedNamespaces"] = namespaces
        self._wake(None, *self.tenants)

    def unpublish(self, version):
        del self.published[f"app-{version}"]
        self._wake(None, *self.tenants)

    def delete(self, tenant):
        del self.tenants[tenant.key]
        self._timers.pop(tenant.key, None)
        self.fleet.note(tenant.key, None)
        self.book.forget(tenant.key)

    def withdraw(self, version, withdrawn=True):
        template = self.published[f"app-{version}"]
        template["spec"]["withdrawn"] = withdrawn
        template["metadata"]["generation"] += 1
        self._wake(None, *self.tenants)

    def roll_back(self, tenant, to=""):
        self.annotate(tenant, labels.ROLLBACK, f"{to}@{next(self._counter)}")

    def spoil(self, image, how="crash"):
        """From now on the pods of this image, which have been healthy, are as HEALTH says; with None, well again."""
        self.spoilt[image] = how
        self._wake(*self.tenants)

    def apply_policy(self, name="rules", **spec):
        metadata = {"name": name, "creationTimestamp": timestamp(self.now), "generation": 0, "annotations": {}}
        policy = self.policies.setdefault(name, {"kind": "OperandPolicy", "metadata": metadata, "status": {}})
        policy["metadata"]["generation"] += spec != policy.get("spec")
        policy["spec"] = spec
        self.book.put(clone(policy))
        return policy

    def resume_policy(self, name="rules"):
        self.policies[name]["metadata"]["annotations"][labels.REQUESTED_AT] = str(next(self._counter))
        self.book.put(clone(self.policies[name]))

    def delete_policy(self, name="rules"):
        del self.policies[name]
        self.book.remove(name)

    def hurry(self, tenant):
        """`outlast reconcile --now`"""
        token = f"now-{next(self._counter)}"
        for name in (labels.REQUESTED_AT, labels.NOW):
            self.annotate(tenant, name, token)

    def create(self, namespace="a", name="hello", **spec):
        metadata = {"namespace": namespace, "name": name, "generation": 1, "annotations": {}}
        tenant = Tenant({"metadata": metadata, "spec": {"package": "app", "version": "*", **spec}, "status": {}})
        self.tenants[tenant.key] = tenant
        self._wake(tenant.key)
        return tenant

    def edit(self, tenant, **spec):
        tenant.operand["spec"] = {k: v for k, v in (tenant.operand["spec"] | spec).items() if v is not None}
        tenant.operand["metadata"]["generation"] += 1
        self._wake(tenant.key)

    def annotate(self, tenant, name, value):
        tenant.operand["metadata"]["annotations"][name] = value
        self._wake(tenant.key)

    def change(self, tenant, **fields):
        """Its record, watched configuration or dependencies."""
        vars(tenant).update(fields)
        self._wake(tenant.key)

    def restart(self):
        self._timers.clear()
        self.fleet = Fleet(self, self._wake, lambda _, delay: self._wake(None, after=delay), self.now)
        self.fleet.expect(self.tenants)
        self.book = PolicyBook(self.tenants.keys, self._wake, lambda name, d: self._wake(name, after=d), self.now)
        for policy in self.policies.values():
            self.book.put(clone(policy))
        self._wake(None, *self.tenants)

    def run(self, seconds=0):
        """Let the time pass, and the operator do all that is due."""
        end = self.now + seconds + 1
        for _ in range(2000):
            due = min(self._timers, key=self._timers.get, default=0)
            if due == 0 or self._timers[due] > end:
                self.now = end
                return
            self.now = max(self.now, self._timers.pop(due))
            if isinstance(due, str):
                self._review_policy(due)
            else:
                self._review() if due is None else self.reconcile(self.tenants[due])
        raise AssertionError("the operator never comes to rest")

    # What the fleet asks of the catalog.

    def package(self, name):
        return Package(name, (release_of(template, []) for template in self.published.values()))

    def templates(self, package):
        return list(self.published.values())

    def template(self, package, name):
        return self.published[name]

    def is_halted(self, version):
        return self.fleet.is_halted(self.published[f"app-{version}"])

    # The operator.

    def reconcile(self, tenant):
        stored = tenant.record
        seen = self.observe(tenant, mirrored(stored, tenant.operand, self.now), stored is not None)
        for _ in range(40):
            action = decide(seen)
            tenant.actions.append(action)
            for watcher in self.watchers:
                watcher(tenant, action, seen)
            seen = self._act(tenant, action, seen)
            if seen.record is not stored and (stored or seen.record.current or seen.record.rebuilt):
                stored, tenant.saves = seen.record, tenant.saves + 1
                tenant.stored = stored.model_dump_json(exclude_defaults=True).encode()
                tenant.past |= {revision.number: revision for revision in stored.revisions}
                tenant.operand["metadata"]["finalizers"] = [labels.FINALIZER]
                seen = replace(seen, is_stored=True)
            if isinstance(action, actions.Rest):
                self.fleet.note(tenant.key, standing_of(seen))
                self.book.note(seen)
                tenant.operand["status"] = status_of(seen).wire()
                assert violations({"kind": "Operand", **tenant.operand}, seen.operand) == []
                if action.until is not None:
                    assert action.until > self.now, "it would be woken at once, again and again"
                    self._wake(tenant.key, after=action.until - self.now)
                return
        raise AssertionError(f"the pass does not end: {tenant.actions[-6:]}")

    def observe(self, tenant, record, is_stored=True):
        spec, package = OperandSpec.stored(tenant.operand["spec"]), self.package("app")
        record = with_revocations(record, self.package, {})
        running = running_version(record, spec)
        choice = package.choose(record.namespace, spec.version, spec.approved_versions, running)

        def offer(name):
            t, version = self.published[name], self.published[name]["spec"]["version"]
            return Offer(name, version, version, rollout_of(t), rollout_token(t), self.fleet.turn(record, t))

        offers = {
            version: offer(name)
            for name, t in self.published.items()
            if (version := t["spec"]["version"]) in (running, choice.release and choice.release.version)
        }
        try:
            rotations = record.rotations | requested_rotations(record)
            asked = record.annotations.get(labels.REQUESTED_AT)
            inputs = Inputs({"values": spec.values}, {"timeout": spec.timeout}, (), rotations, False, asked)
        except InvalidValues as error:
            inputs = error
        seen = Observation(clone(tenant.operand), spec, record, choice, inputs, self.now, self.fleet.leading_since)
        config = {SETTINGS.format(record.namespace): tenant.settings}
        known = {"is_stored": is_stored, "offers": offers, "config": config, "dependencies": tenant.dependencies}
        seen = with_policies(replace(seen, **known), self.book.view(record, seen.shown, {}, self.now))
        if (number := requests.wanted(seen)) is not None:
            found = tenant.past.get(number) if number in candidates(record) else None
            seen = requests.with_request(seen, found, package, offer)
        return with_proposals(with_withdrawal(seen, package, offer))

    def _act(self, tenant, action, seen):
        match action:
            case actions.Rebuild():
                record = rebuilt(seen.record, list(tenant.live.values()), seen.shown, self.now)
                return effects.did(self.observe(tenant, record, seen.is_stored), action)
            case actions.Render(offer):
                return effects.rendered(seen, self._render(offer.version, seen))
            case actions.DryRun(revision):
                is_refused = any(_image(obj) == "refused" for obj in revision.objects)
                return effects.rehearsed(seen, Refused("the API server refuses it") if is_refused else None)
            case actions.Converge(revision):
                if not action.look_only:
                    tenant.live |= {ref: _running(obj) for ref, obj in revision.by_ref().items()}
                same = (ref for ref, obj in revision.by_ref().items() if _marks(obj) == _marks(tenant.live.get(ref)))
                return replace(seen, deployed=Deployed(revision.objects, {ref: tenant.live[ref] for ref in same}))
            case actions.Assess():
                images = map(_image, seen.deployed.live.values())
                found = (HEALTH.get(tenant.ailment or self.spoilt.get(image) or image) for image in images)
                return replace(seen, verdict=Verdict(next(filter(None, found), HEALTHY)))
            case actions.Prune(revision):
                gone = inventory.leftovers(seen.record, revision)
                tenant.live = {ref: obj for ref, obj in tenant.live.items() if ref not in gone}
                return effects.did(seen, action, inventory.without(seen.record, gone))
            case actions.Rest():
                return seen
        return effects.taken(seen, action)

    def _render(self, version, seen):
        record, change = seen.record, seen.proposals[0].change
        inputs, values = seen.inputs.after(change) if change else seen.inputs, {}
        for shape in inputs.policies:
            values |= {name: value for name, value in shape.spec.get("values", {}).items() if name != "unknown"}
            if "wrong" in values and "wrong" not in seen.spec.values:
                return PolicyDoesNotFit("values.wrong: expected an integer", shape.name)
        values = dict(sorted((values | seen.spec.values).items()))
        if "old" in values and version in self.renames:
            return InvalidValues("values.old is not a parameter")
        is_rotated = seen.inputs.rotations.get("password") != record.rotations.get("password")
        password = (not is_rotated and record.generated.get("secret:password")) or f"Password-{next(self._counter):09}"

        def manifest(api_version, kind, name, **body):
            metadata = {"name": name, "namespace": record.namespace, "annotations": {labels.VERSION: version}}
            return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}

        container = {
            "image": values.get("image", self.images[version]),
            "args": [str(values)],
            "envFrom": [{"configMapRef": {"name": "settings"}}],
        }
        secret = manifest("v1", "Secret", "s", data={"password": base64.b64encode(password.encode()).decode()})
        generated.locate(secret, {"secret:password": password})
        deployment = manifest("apps/v1", "Deployment", "d", spec={"template": {"spec": {"containers": [container]}}})
        objects = [secret, manifest("v1", "ConfigMap", f"of-{version}"), deployment]
        return Revision(
            package="app",
            version=version,
            template=version,
            given=changes.given(seen.spec, (), ()),
            inputs=inputs.digest(version),
            policies=list(inputs.policies),
            tenant=seen.inputs.tenant,
            objects=checksums.stamp_digests(checksums.stamp_checksums(objects, seen.config)),
            generated={"secret:password": password},
            rotations=seen.inputs.rotations,
            watched=dict(seen.config),
        )

    def _review(self):
        for name, plan in (self.fleet.plan("app", self.now) if self.fleet.may_plan("app", self.now) else {}).items():
            template = self.published[name]
            self.plans[name] = plan
            handled = {
                "observedGeneration": template["metadata"]["generation"],
                "lastHandledReconcileAt": rollout_token(template),
            }
            template["status"] = {"halted": plan.halted, **handled}

    def _review_policy(self, name):
        if (pause := self.book.doubted_for(name, self.now)) is not None:
            if pause:
                self._wake(name, after=pause)
            elif self.crd_created is not None:
                self.book.confirm(name, self.crd_created)
            return
        progress, live = self.book.plan(name, self.now), self.policies.get(name)
        if live and (status := policy_status(self.book.present[name], progress, live["status"], self.now)):
            live["status"] = status.wire()
            assert violations(live) == []

    def _wake(self, *keys, after=0.0):
        for key in keys:
            self._timers[key] = min(self._timers.get(key, float("inf")), self.now + after)


def _image(obj):
    return (dig(obj, "spec", "template", "spec", "containers") or [{}])[0].get("image")


def _marks(obj):
    return obj and [obj["metadata"]["annotations"][name] for name in (labels.DIGEST, labels.VERSION)]


def _running(obj):
    if ref_of(obj).kind != "Deployment":
        return obj
    ready = int(_image(obj) not in HEALTH)
    counts = {"replicas": 1, "updatedReplicas": 1, "readyReplicas": ready, "availableReplicas": ready}
    return {**obj, "metadata": obj["metadata"] | {"generation": 1}, "status": {"observedGeneration": 1, **counts}}
