"""Finding out whether the Operands that one depends on are Ready."""

from outlast.api.errors import DependencyNotReady
from outlast.api.objects import Key, Obj
from outlast.controllers.roster import Readiness, Roster
from outlast.decisions.cycles import edges_of, needs_of
from outlast.decisions.operand.facts import Dependencies

_STATES = {Readiness.ABSENT: "does not exist", Readiness.TERMINATING: "is being deleted"}


def dependencies_of(roster: Roster, key: Key, spec: Obj) -> Dependencies:
    roster.graphs.enter(key, edges_of(spec))
    is_certain, path = roster.graphs.cycle(key)
    cycle = f"dependsOn has a cycle: {' -> '.join(path)}" if path else None
    unready = _unready(roster, key, spec) or (None if is_certain else "dependsOn is being checked for a cycle")
    return Dependencies(*(DependencyNotReady(problem) if problem else None for problem in (cycle, unready)))


def _unready(roster: Roster, key: Key, spec: Obj) -> str | None:
    named = {dependency["name"] for dependency in spec.get("dependsOn", ())}
    for name in needs_of(spec):
        state = roster.readiness(Key(key.namespace, name), key)
        if state is not Readiness.READY and (name in named or state is not Readiness.GONE_BACK):
            return f"it depends on Operand {name}, which {_STATES.get(state, 'is not Ready')}"
    return None
