"""The nine promises, as far as they can be seen once a round has played out. Actions check 2 and 5 as they go."""

import base64

from benchmarks.soak.world import REPLICAS, Tenant, World
from testkit.clusters.client import Object
from testkit.harness.installation import STATE_NAMESPACE, is_terminating
from testkit.harness.waiting import eventually

PATIENCE = 90
_KINDS = ("Secret", "ConfigMap", "Service", "ServiceAccount", "Deployment", "PodDisruptionBudget")


def check(world: World) -> None:
    for tenant in world.tenants:
        if tenant.trying:
            _is_rolled_back(tenant)
    for tenant in world.tenants:
        eventually(lambda tenant=tenant: _is_as_asked(world, tenant), PATIENCE)
    for operand in world.departed:
        eventually(operand.is_gone, PATIENCE)
    world.departed.clear()
    world.proxy.heal()
    world.operator.settle(quiet=0.7)  # promise 9: this fails if the writes never end
    _nothing_else_exists(world)
    for tenant in world.tenants:
        _is_as_asked(world, tenant)
        _nothing_was_lost(tenant)


def _is_rolled_back(tenant: Tenant) -> None:
    tenant.operand.wait("Ready", "False", "RolledBack", f"version {tenant.trying}", PATIENCE)
    assert tenant.operand.installed_version() in tenant.approved, "promise 7: a bad release counts as installed"
    tenant.trying = None
    tenant.ask()


def _image(workload: Object) -> str:
    return str(workload["spec"]["template"]["spec"]["containers"][0]["image"])


def _is_as_asked(world: World, tenant: Tenant) -> bool:
    operand, version = tenant.operand, tenant.approved[-1]
    assert operand.is_ready(), f"promise 3 or 6: {operand.describe()}"
    assert operand.installed_version() == version, f"promise 6 or 7: {operand.describe()}"
    live = {kind: [obj for obj in operand.objects(kind) if not is_terminating(obj)] for kind in _KINDS}
    assert all(len(found) == 1 for found in live.values()), f"promise 4: {operand!r} lacks one of {_KINDS}"
    assert live["Service"][0]["spec"]["selector"] == {"app": operand.name}, f"promise 4: an edit of {operand!r} stays"
    assert live["Service"][0]["metadata"]["annotations"]["owner"] == world.owner, f"the policy has missed {operand!r}"
    assert live["Secret"][0]["data"]["password"] != base64.b64encode(b"edited").decode(), "promise 4: an edit stays"
    assert live["ConfigMap"][0]["data"] == {"greeting": tenant.greeting}, f"promise 4 or 8: {live['ConfigMap']}"
    images = [(pod["spec"]["containers"][0]["image"], pod["status"]["phase"]) for pod in operand.pods()]
    assert images == [(world.releases[version], "Running")] * REPLICAS, f"promise 6: {operand!r} runs {images}"
    return True


def _nothing_was_lost(tenant: Tenant) -> None:
    operand = tenant.operand
    pods, password = operand.pod_uids(), operand.object("Secret")["data"]["password"]
    assert tenant.pods <= pods, f"promise 1, 3 or 4: pods of {operand!r} were replaced"
    assert tenant.password in (None, password), f"promise 3: the password of {operand!r} changed"
    tenant.pods, tenant.password = pods, password
    sets = operand.cluster.list("ReplicaSet", operand.namespace, f"app={operand.name}")
    tried = {_image(each).partition(":")[2] for each in sets}
    assert tried <= tenant.ever_approved, f"promise 7: {operand!r} has run {tried - tenant.ever_approved}"


def _nothing_else_exists(world: World) -> None:
    expected = {(tenant.operand.namespace, tenant.operand.name) for tenant in world.tenants}
    for kind in _KINDS:
        found = {(n, obj["metadata"]["name"]) for n in world.namespaces for obj in world.cluster.list(kind, n)}
        extra = {(n, name) for n, name in found - expected if name not in ("default", "kube-root-ca.crt")}
        assert not extra, f"promise 8, or a leak: {kind} {extra}"
    names = (secret["metadata"]["name"].split(".") for secret in world.cluster.list("Secret", STATE_NAMESPACE))
    records = {tuple(parts[1:]) for parts in names if parts[0] == "record" and parts[1] in world.namespaces}
    assert records == expected, f"the records are {records}"
