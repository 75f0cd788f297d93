"""The drift policy against a real API server and the real kubectl, with no operator between them."""

import json
from dataclasses import dataclass, field

import pytest
import yaml

from outlast.api.objects import clone
from outlast.api.operand import Drift
from outlast.decisions import drift, fields
from testkit.clusters.tools import tool
from testkit.harness.waiting import eventually

DEPLOYMENT = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {tier: front}, finalizers: []}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      automountServiceAccountToken: false
      hostNetwork: false
      tolerations: [{key: a, operator: Exists}]
      imagePullSecrets: []
      volumes: [{name: scratch, emptyDir: {}}]
      containers:
      - name: main
        image: "web:1"
        args: [a, b]
        ports: [{containerPort: 80}]
        env: [{name: MODE, value: "1"}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
        resources: {limits: {cpu: 1000m, memory: 1024Mi}}
"""
SERVICE = """
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53}]
"""
ROLE = """
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: web}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
"""
CONFIG = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {a: b}}, data: {key: x}}"
ACCOUNT = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, imagePullSecrets: [{name: ours}]}"
POD = "/spec/template/spec"
MAIN = f"{POD}/containers/0"


@dataclass
class Managed:
    cluster: object
    namespace: str
    desired: dict
    ignore: list = field(default_factory=list)

    def live(self):
        return self.cluster.get(self.desired["kind"], "web", self.namespace)

    def content(self):
        live = self.live()
        return {**live, "status": None, "metadata": live["metadata"].get("labels")}

    def ignored(self, live):
        rules = [{"kind": self.desired["kind"], "paths": self.ignore}] if self.ignore else []
        return drift.ignored_paths(self.desired, live, Drift.stored({"ignore": rules}), False)

    def changes(self):
        live = self.live()
        return drift.changes(self.desired, live, self.ignored(live))

    def repair(self, managers=fields.by_hand):
        live = self.live()
        if live and (entries := drift.absorb(live, managers, self.ignored(live))):
            patch = {"metadata": {"managedFields": entries}}
            live = self.cluster.patch(live["kind"], "web", self.namespace, patch, manager="outlast")
        self.cluster.apply(drift.manifest(self.desired, live, self.ignored(live)), self.namespace, manager="outlast")
        return self

    def kubectl(self, verb, *arguments):
        self.cluster.kubectl("-n", self.namespace, *verb.split(), self.desired["kind"], "web", *arguments)

    def edit(self, op, path, value=None, manager="kubectl-edit"):
        patch = [{"op": op, "path": path, "value": value}]
        self.cluster.patch(self.desired["kind"], "web", self.namespace, patch, manager=manager)


@pytest.fixture
def manage(cluster, namespace):
    return lambda text, *ignore: Managed(cluster, namespace, yaml.safe_load(text), list(ignore))


def assert_undone(subject, edit, *expected):
    before = subject.content()
    assert subject.changes() == []
    edit()
    assert subject.content() != before
    assert {(c.path, c.manager, c.added) for c in subject.changes()} == set(expected)
    assert subject.repair().content() == before
    assert subject.changes() == []


@pytest.mark.parametrize(
    ("verb", "argument", "expected"),
    [
        ("set env", "DEBUG=1", (f"{MAIN}/env/2", "kubectl-set", True)),
        ("set env", "MODE=1.0", (f"{MAIN}/env/0/value", "kubectl-set", False)),
        ("set env", "MODE-", (f"{MAIN}/env/0", "someone", False)),
        ("set image", "main=web:2", (f"{MAIN}/image", "kubectl-set", False)),
        ("set resources", "--limits=cpu=2", (f"{MAIN}/resources/limits/cpu", "kubectl-set", False)),
        ("scale", "--replicas=3", ("/spec/replicas", "kubectl", False)),
        ("label", "a.io/b=c", ("/metadata/labels/a.io~1b", "kubectl-label", True)),
        ("label", "tier-", ("/metadata/labels/tier", "someone", False)),
        ("rollout pause", "--field-manager=kubectl-rollout", ("/spec/paused", "kubectl-rollout", True)),
        ("patch", '-p={"spec": {"revisionHistoryLimit": 1}}', ("/spec/revisionHistoryLimit", "kubectl-patch", True)),
    ],
)
def test_what_kubectl_does_is_named_and_undone(manage, verb, argument, expected):
    web = manage(DEPLOYMENT).repair()
    assert_undone(web, lambda: web.kubectl(verb, argument), expected)


@pytest.mark.parametrize(
    ("manifest", "op", "path", "value", "reported", "added"),
    [
        (DEPLOYMENT, "add", f"{MAIN}/args/-", "c", f"{MAIN}/args", False),
        (DEPLOYMENT, "add", f"{POD}/tolerations/0/effect", "NoSchedule", f"{POD}/tolerations", False),
        (DEPLOYMENT, "add", f"{POD}/containers/0", {"name": "debug", "image": "x"}, f"{POD}/containers/0", True),
        (DEPLOYMENT, "add", f"{POD}/nodeSelector", {"a": "b"}, f"{POD}/nodeSelector", True),
        (DEPLOYMENT, "add", f"{POD}/imagePullSecrets", [{"name": "a"}], f"{POD}/imagePullSecrets/0", True),
        (DEPLOYMENT, "remove", f"{POD}/automountServiceAccountToken", None, None, False),
        (DEPLOYMENT, "remove", f"{MAIN}/ports", None, None, False),
        (SERVICE, "add", "/spec/selector/extra", "x", "/spec/selector", False),
        (SERVICE, "replace", "/spec/ports/1/name", "other", None, False),
        (SERVICE, "replace", "/spec/ports/1/targetPort", 99, None, True),
        (SERVICE, "replace", "/spec/internalTrafficPolicy", "Local", None, True),
        (ROLE, "add", "/rules/0/resourceNames", ["x"], "/rules", False),
        (CONFIG, "add", "/data/more", "x", None, True),
        (CONFIG, "remove", "/data", None, "/data/key", False),
        (ACCOUNT, "add", "/imagePullSecrets/-", {"name": "x"}, "/imagePullSecrets", False),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("/") else "",
)
def test_an_edit_is_named_and_undone(manage, manifest, op, path, value, reported, added):
    web = manage(manifest).repair()
    manager = "someone" if op == "remove" else "kubectl-edit"
    assert_undone(web, lambda: web.edit(op, path, value), (reported or path, manager, added))


@pytest.mark.parametrize("command", ["apply", "apply --server-side --force-conflicts", "replace"])
def test_a_whole_manifest_sent_by_hand_is_undone(cluster, namespace, manage, command):
    web = manage(DEPLOYMENT).repair()
    before, theirs = web.content(), clone(web.desired)
    theirs["spec"]["minReadySeconds"] = 1
    theirs["spec"]["template"]["spec"]["containers"][0]["image"] = "web:2"
    cluster.kubectl("-n", namespace, *command.split(), "-f", "-", input=json.dumps(theirs))
    assert {change.path for change in web.changes()} >= {"/spec/minReadySeconds", f"{MAIN}/image"}
    assert web.repair().content() == before
    assert web.changes() == []


def test_rollout_undo_is_undone(manage):
    web = manage(DEPLOYMENT.replace("web:1", "web:0")).repair()
    web.kubectl("rollout status")
    web = manage(DEPLOYMENT).repair()
    web.kubectl("rollout status")
    assert_undone(web, lambda: web.kubectl("rollout undo"), (f"{MAIN}/image", "kubectl", False))


def test_a_restart_survives_repairs_and_recreation(cluster, namespace, manage):
    web = manage(DEPLOYMENT).repair()
    web.kubectl("rollout restart")
    restarted = web.content()
    assert web.changes() == []
    web.kubectl("set env", "DEBUG=1")
    assert web.repair().content() == restarted
    old = web.live()
    web.kubectl("delete")
    cluster.apply(drift.carried(web.desired, old, web.ignored(old)), namespace, manager="outlast")
    assert web.repair().content() == restarted


def test_other_controllers_are_left_alone(cluster, namespace, manage):
    web = manage(DEPLOYMENT).repair()
    web.edit("add", f"{POD}/containers/0", {"name": "proxy", "image": "mesh"}, manager="injector")
    cluster.patch("Deployment", "web", namespace, {"spec": {"replicas": 3}}, subresource="scale", manager="keda")
    account = manage(ACCOUNT).repair()
    account.edit("add", "/imagePullSecrets/-", {"name": "theirs"}, manager="injector")
    for subject in (web, account):
        before = subject.content()
        assert subject.changes() == []
        assert subject.repair().content() == before
    assert "replicas" not in drift.manifest(web.desired, web.live(), web.ignored(web.live()))["spec"]


def test_another_controller_may_not_change_a_rendered_field(manage):
    web = manage(DEPLOYMENT).repair()
    assert_undone(web, lambda: web.edit("replace", f"{MAIN}/image", "x", "bot"), (f"{MAIN}/image", "bot", False))


def test_a_quantity_that_was_put_back_is_no_drift(manage):
    web = manage(DEPLOYMENT).repair()
    web.kubectl("set resources", "--limits=cpu=2,memory=2Gi")
    web.kubectl("set resources", "--limits=cpu=1,memory=1Gi")
    assert web.changes() == []


@pytest.mark.parametrize(
    ("manifest", "ignore", "op", "path", "value"),
    [
        (DEPLOYMENT, "/spec/replicas", "replace", "/spec/replicas", 3),
        (DEPLOYMENT, f"{POD}/containers/*/resources", "replace", f"{MAIN}/resources/limits/cpu", "2"),
        (DEPLOYMENT, f"{MAIN}/env", "add", f"{MAIN}/env/-", {"name": "A", "value": "b"}),
        (DEPLOYMENT, f"{MAIN}/env", "remove", f"{MAIN}/env/0", None),
        (DEPLOYMENT, f"{MAIN}/args/1", "replace", f"{MAIN}/args/1", "z"),
        (DEPLOYMENT, f"{POD}/nodeSelector/a", "add", f"{POD}/nodeSelector", {"a": "b"}),
        (SERVICE, "/spec/selector/colour", "add", "/spec/selector/colour", "blue"),
        (ROLE, "/rules/0/verbs", "add", "/rules/0/verbs/-", "list"),
        (CONFIG, "/data", "remove", "/data/key", None),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("/") else "",
)
def test_an_ignored_field_keeps_its_live_value_through_a_repair(manage, manifest, ignore, op, path, value):
    web = manage(manifest, ignore).repair()
    rendered = web.content()
    assert web.repair().content() == rendered
    web.edit(op, path, value)
    edited = web.content()
    assert web.changes() == []
    web.kubectl("label", "stray=1")
    assert web.repair().content() == edited
    assert web.repair().content() == edited


def test_a_custom_kind_without_a_schema_is_repaired_too(cluster, manage, token):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    kind, group = f"Thing{token}", f"{token}.example.org"
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"things.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": "things"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        },
    }
    cluster.apply(crd)
    web = manage(f"{{apiVersion: {group}/v1, kind: {kind}, metadata: {{name: web}}, spec: {{size: 1}}}}")
    eventually(web.repair)
    assert_undone(web, lambda: web.edit("remove", "/spec/size"), ("/spec/size", "someone", False))
    assert_undone(web, lambda: web.edit("add", "/spec/a", {"b": 1}), ("/spec/a/b", "kubectl-edit", True))
    cluster.delete("CustomResourceDefinition", crd["metadata"]["name"])


@pytest.mark.parametrize("installer", ["kubectl apply", "helm --server-side=false", "helm --server-side=true"])
def test_what_another_installer_made_is_taken_over_unchanged_and_can_then_shrink(
    cluster, namespace, manage, tmp_path, installer
):
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/all.yaml").write_text(f"{DEPLOYMENT}---{SERVICE}")
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")
    if installer.startswith("helm"):
        cluster.run([tool("helm"), "install", "web", tmp_path, "-n", namespace, installer.split()[1]])
    else:
        cluster.kubectl("apply", "-n", namespace, "-f", tmp_path / "templates")
    web = manage(DEPLOYMENT)
    for subject in (web, manage(SERVICE)):
        before = subject.live()["spec"]
        subject.repair(lambda manager: manager == "helm" or fields.by_hand(manager))
        assert subject.live()["spec"] == before
        assert subject.changes() == []
    del web.desired["spec"]["template"]["spec"]["tolerations"]
    assert "tolerations" not in web.repair().live()["spec"]["template"]["spec"]
