"""An Operand's life in five stages, each with how it ends."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from testkit.clusters.client import Object
from testkit.harness.handles import Operand
from tests.cluster.faults.releases import BROKEN, FIRST, SECOND, install


@dataclass(frozen=True)
class Stage:
    name: str
    begin: Callable[[Operand, str], object]  # given the package
    is_over: Callable[[Object], bool]  # given the facts of an Outcome


def _runs(facts: Object, version: str, ready: str, pods: list[list[object]]) -> bool:
    operand = facts["operand"]
    reported = operand["current"] and operand["installed"] == version and operand["conditions"]["Ready"] == ready
    extras = [name for name in facts if name.startswith("ConfigMap only-in-")]
    listed = [id for id in (facts["record"] or {}).get("inventory", ()) if "only-in-" in id]
    settled = reported and operand["history"][0].endswith(f"{version} Healthy") and not facts["record"]["unfinished"]
    return settled and extras == [f"ConfigMap only-in-{version}"] and len(listed) == 1 and facts["pods"] == pods


def _delete_workload(operand: Operand, _: str) -> None:
    # The Operand ignores this field, so only the record can carry it over to the successor.
    operand.cluster.patch("Deployment", "app", operand.namespace, {"spec": {"minReadySeconds": 1}})
    operand.cluster.delete("Deployment", "app", operand.namespace)
    operand.cluster.delete("Secret", "app", operand.namespace)


def _is_recreated(facts: Object) -> bool:
    remade = facts["made"] == {"deployments": 1, "secrets": 1}
    carried = facts.get("Deployment app", {}).get("spec", {}).get("minReadySeconds") == 1
    return remade and carried and _runs(facts, SECOND, "True Succeeded", [["app-2", True]])


def _is_gone(facts: Object, **made: int) -> bool:
    return {name: fact for name, fact in facts.items() if fact} == {"made": {"jobs": 1, **made}}


_IGNORED = {"ignore": [{"kind": "Deployment", "paths": ["/spec/minReadySeconds"]}]}

INSTALL = Stage(
    "install",
    lambda operand, package: install(operand.cluster, package, operand.namespace, drift=_IGNORED),
    lambda facts: _runs(facts, FIRST, "True Succeeded", [["app-1", False]]),
)
UPGRADE = Stage(
    "upgrade",
    lambda operand, _: operand.patch(version=SECOND),
    lambda facts: _runs(facts, SECOND, "True Succeeded", [["app-2", False]]),
)
RECREATION = Stage("recreation", _delete_workload, _is_recreated)
ROLLBACK = Stage(
    "rollback",
    lambda operand, _: operand.patch(version=BROKEN, timeout="2s"),
    lambda facts: _runs(facts, SECOND, "False RolledBack", [["app-2", True]]),
)
TEARDOWN = Stage("teardown", lambda operand, _: (operand.delete(), operand.patch(timeout="10m")), _is_gone)
LIFE = (INSTALL, UPGRADE, RECREATION, ROLLBACK, TEARDOWN)


def _with_jobs(stage: Stage, count: int) -> Stage:
    return replace(stage, is_over=lambda facts: stage.is_over(facts) and facts["made"].get("jobs") == count)


# A hook that fails needs no short timeout, which would cut the hooks off wherever they happened to be.
LIFE_OF_A_CHART = (
    _with_jobs(INSTALL, 2),
    _with_jobs(UPGRADE, 2),
    RECREATION,
    _with_jobs(replace(ROLLBACK, begin=lambda operand, _: operand.patch(version=BROKEN)), 2),
    replace(TEARDOWN, is_over=lambda facts: _is_gone(facts, configmaps=1)),
)
