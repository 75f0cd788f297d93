"""The API server refuses, loses replies, falls silent and restarts. An error is never taken for absence."""

import time
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from testkit.clusters.client import Object, write_kubeconfig
from testkit.harness.handles import Operand
from testkit.harness.installation import NAMESPACE, SERVICE_ACCOUNT, STATE_NAMESPACE
from testkit.harness.proxy import Call, Fault, Lose, Refuse, Rewrite
from testkit.harness.waiting import consistently, eventually
from tests.cluster.faults import stages
from tests.cluster.faults.fleet import Fleet
from tests.cluster.faults.outcome import record_name
from tests.cluster.faults.releases import SECOND, install, publish_app

pytestmark = pytest.mark.exclusive

FAULTS = {
    "throttled": Refuse(429, retry_after=1),
    "error": Refuse(500),
    "conflict": Refuse(409),
    "lost": Lose.CONNECTION,
}
STRIDE = 4


class Saboteur:
    """Fails every STRIDE-th call for an Operand. With one Operand for each offset, every call meets the fault."""

    def __init__(self, fleet: Fleet, plan: dict[str, tuple[Fault, int]]) -> None:
        self.hit: set[str] = set()
        self._fleet, self._plan = fleet, plan
        self._counts: Counter[str] = Counter()
        self._read: set[str] = set()

    def __call__(self, call: Call) -> Fault | None:
        namespace = self._fleet.concerned(call)
        # A pass that is cut short reads everything again, and would never get to its end.
        # For the same reason, the lists of every kind with which a record is rebuilt count as one read.
        read = f"lists in {namespace}" if "labelSelector" in call.query else call.path
        if namespace not in self._plan or call.is_watch or (not call.is_write and read in self._read):
            return None
        if not call.is_write:
            self._read.add(read)
        self._counts[namespace] += 1
        fault, offset = self._plan[namespace]
        if self._counts[namespace] % STRIDE != offset:
            return None
        self.hit.add(namespace)
        return fault


@pytest.fixture
def app(cluster, proxied, publish, namespace) -> Operand:
    app = install(cluster, publish_app(publish).package, namespace)
    app.wait()
    return app


def password(app: Operand) -> str:
    return app.object("Secret")["data"]["password"]


def test_a_fault_on_any_call_changes_no_outcome(proxied, proxy, publish, create_namespace):
    plan = {create_namespace(name): (fault, offset) for name, fault in FAULTS.items() for offset in range(STRIDE)}
    fleet = Fleet(proxied, publish_app(publish).package, create_namespace("undisturbed"), list(plan))
    for stage in (stages.INSTALL, stages.UPGRADE, stages.RECREATION, stages.TEARDOWN):
        proxy.rule = saboteur = Saboteur(fleet, plan)
        fleet.begin(stage)
        fleet.wait(stage)
        assert saboteur.hit == plan.keys()


def test_retry_after_is_obeyed_and_an_expired_token_is_replaced(cluster, proxied, proxy, app):
    tries: list[float] = []

    def throttle(call: Call) -> Fault | None:
        if call.is_write and call.resource == "services":
            tries.append(time.monotonic())
            return Refuse(429, retry_after=2) if len(tries) == 1 else None
        return None

    proxy.rule = throttle
    cluster.delete("Service", "app", app.namespace)
    eventually(lambda: len(tries) > 1 and app.object("Service"))
    assert tries[1] - tries[0] >= 2

    expired, holder, pods = proxy.faults[0][0].token, proxied.lease_holder(), app.pod_uids()
    proxy.rule = lambda call: Refuse(401, "Unauthorized") if call.token == expired else None
    proxy.end_watches()
    cluster.delete("Service", "app", app.namespace)
    eventually(lambda: any(fault == Refuse(401, "Unauthorized") for _, fault in proxy.faults))
    words = proxied.daemon.process.cmdline()
    kubeconfig = Path(words[words.index("--kubeconfig") + 1])
    token = cluster.token(SERVICE_ACCOUNT, NAMESPACE)
    write_kubeconfig(kubeconfig.with_suffix(".new"), proxy.url, cluster.certificate_authority, token).rename(kubeconfig)
    eventually(lambda: app.object("Service"))
    app.wait()
    assert (proxied.lease_holder(), app.pod_uids()) == (holder, pods)


def test_what_was_deleted_in_a_gap_that_ends_in_410_is_found(cluster, proxy, app):
    pods, before = app.pod_uids(), password(app)
    assert proxy.stall_watches() > 5
    cluster.delete("Secret", "app", app.namespace)
    cluster.delete("Service", "app", app.namespace)
    consistently(lambda: app.object("Service") is None, 0.5)
    proxy.heal()
    proxy.end_watches(expired=True)
    eventually(lambda: app.object("Service") and password(app) == before)
    app.wait()
    assert app.pod_uids() == pods


def test_failed_reads_delete_nothing_and_make_nothing_anew(cluster, proxied, proxy, app):
    def uids() -> list[str]:
        record = cluster.get("Secret", record_name(app.namespace), STATE_NAMESPACE)
        kinds = ("Secret", "Service", "Deployment", "Job", "ClusterRole")
        return [obj["metadata"]["uid"] for obj in (record, *(obj for kind in kinds for obj in app.objects(kind)))]

    def unreadable(code: int, call: Call) -> Fault | None:
        return Refuse(code) if call.method == "GET" and call.resource not in ("leases", "operands") else None

    before = uids(), app.pod_uids(), password(app)
    # The bare 404 is what a proxy or a server that is still starting says: it is about a path, not an object.
    for code in (500, 404):
        proxied.settle(quiet=0.3)
        proxy.faults.clear()
        proxy.rule = partial(unreadable, code)
        proxy.end_watches(expired=True)
        eventually(lambda: any(call.resource == "deployments" and not call.is_watch for call, _ in proxy.faults))
        app.annotate({"outlast.dev/requested-at": str(code)})
        app.wait("Ready", "False")
        assert app.condition("Installed")["status"] != "False"
        assert app.installed_version()
        proxy.heal()
        app.wait()
        assert (uids(), app.pod_uids(), password(app)) == before
        assert not [write for write in proxied.writes() if write.verb == "delete"]


def test_a_teardown_does_not_start_on_a_failed_read(proxy, app):
    def unreadable(call: Call) -> Fault | None:
        return Refuse(404) if call.method == "GET" and call.resource == "operands" and call.name else None

    pods, proxy.rule = app.pod_uids(), unreadable
    app.delete()
    eventually(lambda: len(proxy.faults) >= 3)
    assert app.pod_uids() == pods
    proxy.heal()
    eventually(app.is_gone)
    assert app.object("Deployment") is None


def test_a_moment_of_forbidden_does_not_roll_an_upgrade_back(proxy, app):
    """An API server that has just started forbids everything, until it has read the roles."""
    denial = Refuse(403, 'deployments.apps "app" is forbidden: User "outlast" cannot patch resource "deployments"')
    proxy.rule = lambda call: denial if call.is_write and call.resource == "deployments" and not proxy.faults else None
    app.patch(version=SECOND)
    eventually(lambda: app.installed_version() == SECOND or app.matching("Ready", "False", "RolledBack"))
    assert proxy.faults
    assert app.installed_version() == SECOND


def test_an_upgrade_goes_on_through_a_restart_of_the_api_server(cluster, proxied, proxy, publish, create_namespace):
    namespaces = [create_namespace("restarted") for _ in range(3)]
    fleet = Fleet(proxied, publish_app(publish).package, create_namespace("undisturbed"), namespaces)
    fleet.begin(stages.INSTALL)
    fleet.wait(stages.INSTALL)
    # Held at their Deployments, so that the restart is sure to fall in the middle.
    proxy.rule = lambda c: (
        Refuse(503) if c.is_write and c.resource == "deployments" and c.namespace in namespaces else None
    )
    fleet.begin(stages.UPGRADE)
    fleet.wait(stages.UPGRADE, besides=namespaces)
    eventually(lambda: {call.namespace for call, _ in proxy.faults} == set(namespaces))
    pid = proxied.pid
    cluster.stop_api_server()
    proxy.heal()
    cluster.start_api_server()
    fleet.wait(stages.UPGRADE)
    assert proxied.pid == pid


GADGETS = (
    "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: app}, spec: {podSelector: {} } }",
    "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: app} }",
)


def spoil(discovery: Object) -> None:
    """A group is stale while its server is down, and is left out for a moment after the API server starts."""
    groups = {group["metadata"]["name"]: group for group in discovery["items"]}
    groups["networking.k8s.io"]["versions"] = [{"version": "v1", "freshness": "Stale"}]
    discovery["items"].remove(groups["coordination.k8s.io"])


def test_discovery_that_partly_fails_stops_only_its_own_kinds_and_leaks_none(
    cluster, proxied, proxy, publish, create_namespace, app
):
    stale, omitted = doomed = [install(cluster, publish(each).package, create_namespace()) for each in GADGETS]
    for operand in doomed:
        operand.wait()
    proxy.rule = lambda call: Rewrite(spoil) if call.path == "/apis" and "apidiscovery" in call.accept else None
    proxied.restart(server=proxy.url)
    for operand in doomed:
        operand.delete()
    cluster.delete("Service", "app", app.namespace)
    eventually(lambda: app.object("Service"))
    eventually(lambda: all(each.is_gone() or each.matching("Ready", "False", "ApplyFailed") for each in doomed))
    proxy.heal()
    eventually(lambda: all(each.is_gone() for each in doomed))
    assert (stale.object("NetworkPolicy"), omitted.object("Lease")) == (None, None)
