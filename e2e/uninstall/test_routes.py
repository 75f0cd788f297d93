"""Operands outlast the operator, nothing hangs afterwards, and a reinstall picks up where it left off.

Each test reinstalls by the route that the next one starts from, so every move between installers is tried as well.
The OLM routes use stand-ins, unless the cluster has a real OLM v0. check_olm_v1.py uses the real OLM v1.
"""

import time

import yaml

from e2e.uninstall.control import Control
from e2e.uninstall.operands import DOMAIN, PLACED, POLICY, is_placed, sleeper
from e2e.uninstall.routes import CONFIG, CommandLine, Helm, Kustomize
from e2e.uninstall.site import SLOW, is_ready
from e2e.uninstall.trial import GRANTS, trial
from testkit.harness.installation import STATE_NAMESPACE
from testkit.harness.olm import OlmV1StandIn, olm_v0
from testkit.harness.waiting import eventually
from testkit.image.build import NEXT_IMAGE


def test_olm_v0_revokes_the_rights_before_it_stops_the_pods(cluster, site, operands):
    with trial(site, operands, olm_v0(cluster)) as then:
        assert cluster.get("ClusterRoleBinding", "outlast-operator-extra-olm")
        site.route.uninstall()
        then.assert_outlasted(crds=True)
        site.install(OlmV1StandIn(cluster))


def test_olm_v1_takes_the_crds_too(cluster, site, operands):
    with trial(site, operands, OlmV1StandIn(cluster)) as then:
        site.route.uninstall()
        then.assert_outlasted(crds=False)
        site.install(Helm(cluster))
        cluster.outlast("restore", "--all")


def test_helm_uninstall_and_the_control_that_it_breaks(cluster, site, operands):
    with trial(site, operands, Helm(cluster)) as then:
        control = Control(cluster)
        control.operand.wait(
            "Independent", False, "NeedsInstallerObject", "ServiceAccount outlast-helm/outlast-operator"
        )
        control.operand.wait("Ready", timeout=SLOW)
        first = control.gated_pod()
        eventually(lambda: is_placed(cluster.get("Pod", first, "default")))

        site.route.uninstall()
        then.assert_outlasted(crds=True)
        control.assert_broken(site)
        control.remove()
        site.install(Kustomize(cluster))


def test_kubectl_delete_k(cluster, site, operands):
    with trial(site, operands, Kustomize(cluster)) as then:
        # One `kubectl delete -f` of everything may reach the policies while the operator still runs.
        first = yaml.safe_dump(POLICY) + "---\n" + (CONFIG / "crd/operandpolicies.yaml").read_text()
        cluster.kubectl("delete", "--wait=false", "-f", "-", input=first)
        site.route.uninstall()
        then.assert_outlasted(crds=False)
        site.install(CommandLine(cluster))
        operands.apply()


def test_outlast_uninstall(cluster, site, operands):
    with trial(site, operands, CommandLine(cluster)) as then:
        site.route.uninstall()
        assert not [trace for trace in site.traces() if "releaser" not in trace]
        then.assert_outlasted(crds=True)
        site.install(CommandLine(cluster))


def test_deleting_the_operators_namespace(cluster, site, operands):
    with trial(site, operands, CommandLine(cluster)) as then:
        # A releaser that starts only after the namespace has gone shows that it needs nothing from there.
        releaser = site.releaser()["metadata"]["name"]
        nodes = [node["metadata"]["name"] for node in cluster.list("Node")]
        cluster.kubectl("cordon", *nodes)
        try:
            cluster.delete("Pod", releaser, STATE_NAMESPACE)
            cluster.kubectl("delete", "namespace", site.route.namespace)
        finally:
            cluster.kubectl("uncordon", *nodes)
        then.assert_outlasted(crds=True)
        site.install(CommandLine(cluster))


def test_upgrading_the_operator(cluster, site, operands):
    with trial(site, operands, CommandLine(cluster)) as then:
        site.route.install(NEXT_IMAGE)
        eventually(site.is_at_work, SLOW)
        assert site.releaser()["spec"]["containers"][0]["image"] == NEXT_IMAGE
        then.assert_the_operands_work()


def test_uninstalling_and_reinstalling_at_once(cluster, site, operands):
    with trial(site, operands, CommandLine(cluster)) as then:
        # No waiting in between, so the new operator meets the releaser at work.
        route, old = site.route, {pod["metadata"]["uid"] for pod in site.pods()}
        cluster.kubectl(
            "delete", "deployment/outlast-operator", "serviceaccount/outlast-operator", "-n", route.namespace
        )
        cluster.delete("ClusterRoleBinding", "outlast-operator")
        site.install(route)
        assert not old & {pod["metadata"]["uid"] for pod in site.pods()}
        then.assert_the_operands_work()
        assert site.is_at_work(), site.describe()


def test_uninstalling_while_it_crash_loops(cluster, site, operands):
    with trial(site, operands, CommandLine(cluster)) as then:
        namespace = site.route.namespace
        broken = [
            {"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--no-such-flag"},
            {"op": "replace", "path": "/spec/strategy", "value": {"type": "Recreate"}},
        ]
        cluster.patch("Deployment", "outlast-operator", namespace, broken)
        eventually(
            lambda: [pod["status"]["containerStatuses"][0]["restartCount"] > 0 for pod in site.pods()] == [True] * 2,
            SLOW,
        )
        assert "Operand web" in site.traces()
        # Not `outlast uninstall`, which would do the releaser's work if the releaser did not.
        cluster.kubectl("delete", "-k", CONFIG / "rbac")
        cluster.delete("Deployment", "outlast-operator", namespace)
        then.assert_outlasted(crds=True)
        site.install(CommandLine(cluster))


def test_deleting_the_placement_operand_leaves_no_pod_gated(cluster, site, operands):
    site.use(CommandLine(cluster))
    operands.apply()
    operands.wait_until_ready()
    # The controller leaves this one alone, so only the teardown Job can free it.
    held = operands.gated_pod({f"{DOMAIN}/hold": "true"})
    operands.assert_a_new_pod_is_placed()
    assert cluster.get("Pod", held, PLACED)["spec"]["schedulingGates"]

    operands.placement.delete()
    arrivals = 0
    while not operands.placement.is_gone():
        assert arrivals < 2 * SLOW, operands.placement.describe()
        # Pods keep coming, and none may be refused. They fit no node, so they cost nothing.
        cluster.create(sleeper({"nodeSelector": {"no-such": "node"}}), PLACED)
        arrivals += 1
        time.sleep(0.5)

    assert not [pod["metadata"]["name"] for pod in cluster.list("Pod", PLACED) if pod["spec"].get("schedulingGates")]
    eventually(lambda: is_ready(cluster.get("Pod", held, PLACED)))
    assert not [each for kind in (*GRANTS, "Deployment", "Job") for each in operands.placement.objects(kind)]
