"""What can happen. Each action also notes how it changes what a tenant may expect."""

import itertools
import random
from collections.abc import Callable

from benchmarks.soak.world import REPLICAS, Tenant, World
from outlast.api.crds import KINDS
from testkit.clusters.client import ApiError
from testkit.harness import installation
from testkit.harness.proxy import Call, Fault, Lose, Refuse
from testkit.harness.waiting import eventually

Action = Callable[[World, Tenant], None]

_GREETINGS = (
    "x\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: smuggled}",
    'x"\n  more: "y',
    "{{ secret('password', 24) }} {% endraw %}",
    "*anchor & [1, 2] #: é\u2028",
)


def edit_values(world: World, tenant: Tenant) -> None:
    is_chart = tenant.package == world.packages[1]  # which refuses a value that it could run as code
    greeting = world.random.choice([text for text in _GREETINGS if not (is_chart and "{{" in text)])
    tenant.greeting, tenant.pods = f"{greeting} {world.random.random()}", set()
    tenant.ask()


def edit_by_hand(world: World, tenant: Tenant) -> None:
    kind, patch = world.random.choice(
        [
            ("ConfigMap", {"data": {"greeting": "edited", "added": "by hand"}}),
            ("Secret", {"stringData": {"password": "edited"}}),
            ("Service", {"spec": {"selector": {"app": "edited"}}}),
            ("Service", {"metadata": {"labels": None}}),
        ]
    )
    try:
        world.cluster.patch(kind, tenant.operand.name, tenant.operand.namespace, patch, manager="kubectl-edit")
    except ApiError as error:
        if error.status != 404:  # it was deleted earlier in this round
            raise


def delete_object(world: World, tenant: Tenant) -> None:
    kind = world.random.choice(["Secret", "ConfigMap", "Service", "PodDisruptionBudget"])
    world.cluster.delete(kind, tenant.operand.name, tenant.operand.namespace)


def delete_workload(world: World, tenant: Tenant) -> None:
    world.cluster.delete("Deployment", tenant.operand.name, tenant.operand.namespace)


def replace_operand(world: World, tenant: Tenant) -> None:
    tenant.operand.delete()
    world.tenants.remove(tenant)
    world.departed.append(tenant.operand)
    world.admit(tenant.package)


def upgrade(world: World, tenant: Tenant) -> None:
    tenant.approved.append(world.release())
    tenant.trying, tenant.pods = None, set()
    tenant.ask()


def upgrade_to_a_bad_release(world: World, tenant: Tenant) -> None:
    tenant.trying = world.release(bad=True)
    tenant.ask()


def publish_unapproved(world: World, _: Tenant) -> None:
    world.release()


def change_policy(world: World, _: Tenant) -> None:
    world.owner = f"team {world.random.random()}"
    world.publish_policy()


def drain(world: World, tenant: Tenant) -> None:
    """Evicts each of a tenant's pods as soon as the API server lets it, as drains of all their nodes at once would."""
    for pod in tenant.operand.pods():
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = world.cluster.path("Pod", name, namespace, "eviction")
        eventually(lambda path=path, eviction=eviction: world.cluster.request("POST", path, eviction))
        serving = [pod for pod in tenant.operand.pods() if pod["status"]["phase"] == "Running"]
        assert len(serving) >= REPLICAS - 1, f"promise 5: nothing served {tenant.operand!r} during a drain"
    tenant.pods = set()


def fail_calls(world: World, _: Tenant) -> None:
    """The next few writes fail, and every watch has a gap."""
    chance, left = random.Random(world.random.random()), itertools.count(5, -1)

    def rule(call: Call) -> Fault | None:
        if call.is_write and call.resource != "leases" and next(left) > 0:
            return chance.choice([Refuse(429, retry_after=1), Refuse(500), Refuse(409), Lose.CONNECTION])
        return None

    world.proxy.rule = rule
    world.proxy.end_watches(expired=True)


def restart_operator(world: World, _: Tenant) -> None:
    world.operator.stop()
    world.start_operator()


def kill_operator(world: World, _: Tenant) -> None:
    world.operator.kill()
    world.start_operator()


def release_and_return(world: World, tenant: Tenant) -> None:
    world.operator.stop()
    world.cluster.outlast("release")
    tenant.operand.delete()
    delete_workload(world, tenant)
    assert tenant.operand.is_gone() and not tenant.operand.object("Deployment"), "promise 2: a deletion hangs"
    tenant.pods = set()
    world.create(tenant)
    world.start_operator()


def delete_the_crds_and_return(world: World, _: Tenant) -> None:
    names = [f"{kind.plural}.outlast.dev" for kind in KINDS]
    for name in world.random.sample(names, len(names)):
        world.cluster.delete("CustomResourceDefinition", name)
    eventually(lambda: not any(world.cluster.get("CustomResourceDefinition", name) for name in names))
    installation.install_crds(world.cluster)
    for version in world.releases:
        world.publish(version)
    world.publish_policy()
    for tenant in world.tenants:
        world.create(tenant)


# These come several at a time, with no wait between them.
MIXING: tuple[Action, ...] = (
    *(edit_values, edit_by_hand, delete_object, delete_workload, replace_operand, change_policy),
    *(upgrade, upgrade_to_a_bad_release, publish_unapproved, fail_calls, restart_operator, kill_operator),
)
# What these promise holds only of an operand that is at rest when they begin.
ALONE: tuple[Action, ...] = (drain, release_and_return, delete_the_crds_and_return)
RESTARTING: tuple[Action, ...] = (restart_operator, kill_operator, release_and_return)
