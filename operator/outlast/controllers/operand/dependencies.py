"""dependsOn."""

from outlast.api.errors import DependencyNotReady
from outlast.api.objects import Key, Obj, condition_of, is_terminating
from outlast.controllers.caches import Caches


def _needs(operand: Obj | None) -> list[str]:
    return [dependency["name"] for dependency in (operand or {}).get("spec", {}).get("dependsOn", ())]


def _look(caches: Caches, key: Key, name: str) -> Obj | None:
    caches.interests.note(key, ("operand", Key(key.namespace, name)))
    return caches.operands.get(key.namespace, name)


def refuse_cycle(caches: Caches, key: Key, operand: Obj) -> None:
    seen: set[str] = set()
    paths = [[key.name, name] for name in _needs(operand)]
    while paths:
        path = paths.pop()
        if path[-1] == key.name:
            raise DependencyNotReady(f"dependsOn has a cycle: {' -> '.join(path)}")
        if path[-1] not in seen:
            seen.add(path[-1])
            paths += ([*path, name] for name in _needs(_look(caches, key, path[-1])))


def require_ready(caches: Caches, key: Key, operand: Obj) -> None:
    for name in _needs(operand):
        other = _look(caches, key, name)
        if other is None or is_terminating(other):
            raise DependencyNotReady(
                f"it depends on Operand {name}, which {'is being deleted' if other else 'does not exist'}"
            )
        ready = condition_of(other, "Ready") or {}
        if ready.get("status") != "True" or ready.get("observedGeneration") != other["metadata"]["generation"]:
            raise DependencyNotReady(f"it depends on Operand {name}, which is not Ready")
