"""Finding out whether the Operands that one depends on are Ready."""

from outlast.api.errors import DependencyNotReady
from outlast.api.objects import Key, Obj, condition_of, is_terminating, key_of
from outlast.controllers.caches import Caches
from outlast.decisions.operand.facts import Dependencies
from outlast.decisions.outputs import has_gone_back


def dependencies_of(caches: Caches, operand: Obj) -> Dependencies:
    key = key_of(operand)
    cycle, unready = _cycle(caches, key, operand), _unready(caches, key, operand)
    return Dependencies(*(DependencyNotReady(problem) if problem else None for problem in (cycle, unready)))


def _needs(operand: Obj | None) -> list[str]:
    spec = (operand or {}).get("spec", {})
    producers = (source for source in spec.get("valuesFrom", ()) if source["kind"] == "Operand")
    return list(dict.fromkeys(each["name"] for each in (*spec.get("dependsOn", ()), *producers)))


def _look(caches: Caches, key: Key, name: str) -> Obj | None:
    caches.interests.note(key, ("operand", Key(key.namespace, name)))
    return caches.operands.get(key.namespace, name)


def _cycle(caches: Caches, key: Key, operand: Obj) -> str | None:
    seen: set[str] = set()
    paths = [[key.name, name] for name in _needs(operand)]
    while paths:
        path = paths.pop()
        if path[-1] == key.name:
            return f"dependsOn has a cycle: {' -> '.join(path)}"
        if path[-1] not in seen:
            seen.add(path[-1])
            paths += ([*path, name] for name in _needs(_look(caches, key, path[-1])))
    return None


def _unready(caches: Caches, key: Key, operand: Obj) -> str | None:
    named = {dependency["name"] for dependency in operand["spec"].get("dependsOn", ())}
    for name in _needs(operand):
        other = _look(caches, key, name)
        if other is None or is_terminating(other):
            return f"it depends on Operand {name}, which {'is being deleted' if other else 'does not exist'}"
        if name not in named and has_gone_back(other):
            continue
        ready = condition_of(other, "Ready") or {}
        if ready.get("status") != "True" or ready.get("observedGeneration") != other["metadata"]["generation"]:
            return f"it depends on Operand {name}, which is not Ready"
    return None
