"""The rule for upgrades: going from one set of manifests to another, or back, ends where a fresh install would.

Each change is installed fresh at both versions, and then reached in four other ways. A family's changes run at once
against the one operator, and a failure lists every change that went wrong.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from testkit.clusters.tools import tool
from testkit.harness.waiting import eventually
from tests.cluster.upgrades import builders
from tests.cluster.upgrades.catalogue import CATALOGUE
from tests.cluster.upgrades.installs import AFTER, BEFORE, PATIENCE, Install, documents, manifests, parsed

PLACES = ("fresh", "outlast", "kubectl", "helm", "other")
PORTS = {"type": "object", "properties": {name: {"type": "integer"} for name in ("port1", "port2")}}
ABSENT = "(absent)"
SIGNS_OF_REST = {
    "DaemonSet": "numberReady",
    "HorizontalPodAutoscaler": "conditions",
    "Job": "completionTime",
    "PersistentVolumeClaim": "capacity",
}


def _install_with_kubectl(cluster, namespace, text, folder):
    cluster.kubectl("apply", "--validate=false", "-n", namespace, "-f", "-", input=text)


def _install_with_helm(cluster, namespace, text, folder):
    (folder / "templates").mkdir()
    (folder / "templates/all.yaml").write_text(text.replace("---\n", "---\n# This is YAML, not a stream of JSON.\n"))
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: all, version: 1.0.0}")
    options = ("--server-side=true", "--disable-openapi-validation")
    cluster.run([tool("helm"), "install", "all", folder, "-n", namespace, *options])


def _install_with_a_script(cluster, namespace, text, folder):
    for manifest in parsed(text):
        cluster.create(manifest, namespace, manager="a-tool-that-outlast-has-not-heard-of")


INSTALLERS = {"kubectl": _install_with_kubectl, "helm": _install_with_helm, "other": _install_with_a_script}


@pytest.fixture
def prepare(cluster, grant, token):
    """Makes what a family needs in the cluster."""
    made = []

    def prepare(family):
        if family == "storage":
            fields = {"provisioner": "stand-in.outlast.dev", "allowVolumeExpansion": True}
            made.append(builders.manifest("storage.k8s.io/v1", "StorageClass", f"growing-{token}", **fields))
        elif family == "routing":
            default, spec = {"ingressclass.kubernetes.io/is-default-class": "true"}, {"controller": "example.org/none"}
            made.append(builders.manifest("networking.k8s.io/v1", "IngressClass", token, default, spec=spec))
        elif family == "cluster-wide":
            grant("*", "sprockets")
        cluster.apply(made)

    yield prepare
    for each in made:
        cluster.delete(each["kind"], each["metadata"]["name"])
    for crd in cluster.list("CustomResourceDefinition", labels="outlast.dev/operand"):
        if token in crd["metadata"]["name"]:
            cluster.delete("CustomResourceDefinition", crd["metadata"]["name"])


@pytest.mark.parametrize("family", CATALOGUE)
def test_every_way_to_a_version_ends_where_a_fresh_install_does(
    cluster, operator, create_namespace, publish, prepare, token, tmp_path, family
):
    adoptable = family != "cluster-wide"  # only objects in the Operand's namespace can be adopted
    namespaces = {place: create_namespace(place) for place in (PLACES if adoptable else PLACES[:2])}
    free_ports = itertools.count(30001)  # the server hands out ports from 30086 up
    installs = {change.name: {} for change in CATALOGUE[family]}
    for change, (place, namespace) in itertools.product(CATALOGUE[family], namespaces.items()):
        ports = (next(free_ports), next(free_ports)) if "PORT" in str(change) else (0, 0)
        installs[change.name][place] = Install(cluster, change, namespace, token, ports)
    prepare(family)
    privileges = {} if adoptable else {"clusterScoped": True, "allowedNamespaces": list(namespaces.values())}
    for change, version in itertools.product(CATALOGUE[family], (BEFORE, AFTER)):
        ports = ("{{ values.port1 }}", "{{ values.port2 }}")
        text = documents(manifests(change, version), change.name, "{{ operand.namespace }}", token, ports)
        publish(text, version, f"{change.name}-{token}", parameters=PORTS, **privileges)
    for place, install_all in INSTALLERS.items() if adoptable else ():
        text = "".join(each[place].plain(BEFORE) for each in installs.values())
        install_all(cluster, namespaces[place], text, tmp_path)

    with ThreadPoolExecutor(8) as pool:
        faults = [fault for found in pool.map(_faults, installs.values()) for fault in found]
    assert not faults, "\n".join(["", *faults])

    assert not [request for request in operator.requests(namespaces["fresh"]) if request.dry_run]
    operator.settle(namespaces["outlast"])
    resting = [each["outlast"].operand for each in installs.values() if each["outlast"].operand.is_ready()]
    for operand in resting:
        operand.reconcile()
    names = {operand.name for operand in resting}
    assert not [
        w
        for w in operator.writes(namespaces["outlast"])
        if w.name in names and w.resource not in ("operands", "events")
    ]


def _faults(installs):
    fresh, moving = installs["fresh"], installs["outlast"]
    change, faults = fresh.change, []

    def attempt(way, check, *arguments, **options):
        try:
            check(*arguments, **options)
        except AssertionError as error:
            faults.append(f"{change.name}, {way}: {error}".strip())
            return False
        return True

    fresh.create(AFTER)
    moving.create(BEFORE)
    if not (attempt("fresh", _arrives, fresh, AFTER) and attempt("fresh", _arrives, moving, BEFORE)):
        return faults
    before = moving.state()
    if attempt("forward", _moves, moving, AFTER, fresh.state, change.refused) and not change.runs_once:
        attempt("back", _moves, moving, BEFORE, lambda: before, change.refused_back)
    adopted = installs.get("kubectl")
    if adopted and attempt("adopted from kubectl", _moves, adopted, BEFORE, lambda: before, (), adopt=True):
        attempt("forward after adoption", _moves, adopted, AFTER, fresh.state, change.refused)
    # Adoption leaves an object alone that the template does not have.
    all_rendered = _identities(change, BEFORE) <= _identities(change, AFTER)
    for place in ("helm", "other") if adopted and change.adopts_after and all_rendered else ():
        attempt(f"adopted from {place}", _moves, installs[place], AFTER, fresh.state, change.refused, adopt=True)
    return faults


def _arrives(install, version):
    refusal = install.outcome(version)
    if refusal:
        raise AssertionError(refusal)
    eventually(lambda: all(map(_is_at_rest, install.objects().values())), PATIENCE)


def _identities(change, version):
    return {(each["kind"], each["metadata"]["name"]) for each in manifests(change, version)}


def _moves(install, version, fresh_state, refused, adopt=False):
    change = install.change
    if adopt:
        eventually(lambda: all(map(_is_at_rest, install.objects().values())), PATIENCE)
    objects, pods, state = install.objects(), _uids(install.pods()), install.state()
    if adopt:
        install.create(version, adopt=True)
    else:
        install.operand.patch(version=version)

    if refused:
        message = install.outcome(version) or "it says Ready"
        assert all(words in message for words in refused), f"expected {refused}: {message}"
        assert _uids(install.objects().values()) >= _uids(objects.values()), "an object was deleted"
        assert _uids(install.pods()) == pods, "the pods were replaced"
        return
    _arrives(install, version)
    eventually(lambda: _has_state(install, fresh_state()), PATIENCE / 4)  # pruning comes after Ready

    for key, live in install.objects().items():
        if (old := objects.get(key)) and not change.replaces:
            assert live["metadata"]["uid"] == old["metadata"]["uid"], f"{key} was replaced"
            addresses = {each.get("spec", {}).get("clusterIP") for each in (old, live)} - {None}
            assert len(addresses) <= 1, f"{key} has another address"
    if _pod_templates(state) == _pod_templates(install.state()) and not change.rolls:
        now = _uids(install.pods())
        assert now <= pods or pods <= now, "pods were replaced, although their template is the same"


def _has_state(install, wanted):
    found = install.state()
    wrong = sorted(path for path in found.keys() | wanted.keys() if found.get(path, ABSENT) != wanted.get(path, ABSENT))
    if wrong:
        shown = (f"{path} is {found.get(path, ABSENT)}, not {wanted.get(path, ABSENT)}" for path in wrong[:3])
        raise AssertionError("; ".join(shown))
    return True


def _is_at_rest(live):
    status = live.get("status", {})
    if live["kind"] in ("Deployment", "StatefulSet"):
        return status.get("readyReplicas") == live["spec"]["replicas"]
    return live["kind"] not in SIGNS_OF_REST or status.get(SIGNS_OF_REST[live["kind"]])


def _uids(objects):
    return {each["metadata"]["uid"] for each in objects}


def _pod_templates(state):
    return {path: value for path, value in state.items() if "/spec/template/" in path}
