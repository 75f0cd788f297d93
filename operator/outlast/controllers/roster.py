"""The little that is known of every Operand, so that no pass has to read the others of its namespace."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto

import orjson

from outlast.api import limits
from outlast.api.errors import LimitExceeded
from outlast.api.objects import Key, Obj, condition_of, dig, is_terminating, key_of
from outlast.controllers.graphs import Graphs
from outlast.controllers.interests import Interests
from outlast.decisions import quota
from outlast.decisions.cycles import edges_of
from outlast.decisions.outputs import has_gone_back
from outlast.turns.bulk import weight

log = logging.getLogger(__name__)

_SMALL = 16 * limits.KIB


class Readiness(Enum):
    ABSENT = auto()
    TERMINATING = auto()
    UNREADY = auto()
    GONE_BACK = auto()  # healthy after a rollback
    READY = auto()


@dataclass(slots=True)
class _Member:
    edition: tuple[str, int]  # its uid and generation
    created: str
    usage: quota.Usage
    bulk: int
    readiness: Readiness = Readiness.ABSENT
    has_run: bool = False  # by its status, which outlasts a lost record


class Roster:
    """It hears of every change to an Operand or a record, and wakes those whose answers that changes."""

    def __init__(self, wake: Callable[[Key], None], interests: Interests, list_again: Callable[[], None]) -> None:
        """`list_again` is called once there is room for Operands that were passed over."""
        self.graphs = Graphs(wake)
        self._wake = wake
        self._interests = interests
        self._list_again = list_again
        self._members: dict[Key, _Member] = {}
        self._recorded: dict[Key, int] = {}  # the bytes of each record
        self._overfull: set[str] = set()  # the namespaces with Operands that were passed over
        self._ledgers: dict[str, quota.Ledger] = {}
        self._limits: dict[str, quota.Usage] = {}  # of the namespaces that state their own

    def readiness(self, key: Key, asker: Key) -> Readiness:
        self._interests.note(asker, ("readiness", key))
        return self._members[key].readiness if key in self._members else Readiness.ABSENT

    def bulk(self, key: Key) -> int:
        """How much room a pass needs for the spec, in bytes of ordinary JSON."""
        return self._members[key].bulk if key in self._members else 0

    def is_recorded(self, key: Key) -> bool:
        return key in self._recorded

    def refusal(self, key: Key) -> LimitExceeded | None:
        """Why an Operand that does not run yet may not be installed."""
        ledger = self._ledgers.get(key.namespace)
        return ledger.refusal(key.name) if ledger else None

    def refusal_of_edit(self, key: Key, spec: Obj, recorded: Obj) -> LimitExceeded | None:
        ledger = self._ledgers.get(key.namespace)
        if refusal := ledger.refusal_of_edit(spec, recorded) if ledger else None:
            self._interests.note(key, ("room", key.namespace))
        return refusal

    def refusal_of_render(self, key: Key) -> LimitExceeded | None:
        ledger = self._ledgers.get(key.namespace)
        if refusal := ledger.refusal_of_render() if ledger else None:
            self._interests.note(key, ("room", key.namespace))
        return refusal

    def passes_over(self, operand: Obj) -> bool:
        """Whether to leave a new Operand out of the cache, since so many of its namespace are refused already."""
        key = key_of(operand)
        ledger = self._ledgers.get(key.namespace)
        if ledger is None or len(ledger) < ledger.limit.operands + limits.NAMESPACE_REFUSED:
            return False
        if key in self._members or key in self._recorded or _has_run(operand):
            return False
        if key.namespace not in self._overfull:
            self._overfull.add(key.namespace)
            message = "the namespace is %d Operands past its limit, so further ones get no status until there is room"
            log.warning(message, limits.NAMESPACE_REFUSED, extra={"key": key.namespace})
        return True

    def operand_is(self, key: Key, operand: Obj | None) -> None:
        member = self._members.pop(key, None)
        before = member.readiness if member else Readiness.ABSENT
        if operand is None:
            self.graphs.enter(key, ())
        else:
            metadata, spec = operand["metadata"], operand.get("spec") or {}
            edition = metadata["uid"], metadata["generation"]
            if member is None or member.edition != edition:
                usage = quota.usage_of(spec)
                bulk = usage.spec_bytes if usage.spec_bytes < _SMALL else weight(orjson.dumps(spec))
                member = _Member(edition, metadata["creationTimestamp"], usage, bulk)
                # Past the limit, edges are entered only by a pass that is not refused.
                if self.graphs.size(key.namespace) <= self._limits.get(key.namespace, quota.DEFAULT).entries:
                    self.graphs.enter(key, edges_of(spec))
            member.readiness, member.has_run = _readiness(operand), _has_run(operand)
            self._members[key] = member
        self._claim(key)
        if before != (member.readiness if member and operand else Readiness.ABSENT):
            self._interests.changed(("readiness", key))

    def record_is(self, key: Key, size: int | None) -> None:
        """`size` is in bytes, or None if the record has gone."""
        if size is None:
            self._recorded.pop(key, None)
        else:
            self._recorded[key] = size
        self._claim(key)

    def namespace_is(self, name: str, namespace: Obj | None) -> None:
        limit, faults = quota.limit_of(dig(namespace, "metadata", "annotations") or {})
        for fault in faults:
            log.warning("the annotation %s is not an amount, so the default holds", fault, extra={"key": name})
        self._limits.pop(name, None)
        if limit != quota.DEFAULT:
            self._limits[name] = limit
        if (ledger := self._ledgers.get(name)) and ledger.limit != limit:
            self._tell(name, ledger.set_limit(limit), of_room=True)
            self._look_for_room(name, ledger)

    def _claim(self, key: Key) -> None:
        member, is_recorded = self._members.get(key), key in self._recorded
        usage = (member.usage if member else quota.Usage(1))._replace(record_bytes=self._recorded.get(key, 0))
        claim = quota.Claim("", usage, True) if is_recorded else None  # an orphan's record takes room too
        if member:
            claim = quota.Claim(member.created, usage, is_recorded or member.has_run)
        limit = self._limits.get(key.namespace, quota.DEFAULT)
        ledger = self._ledgers[key.namespace] = self._ledgers.get(key.namespace) or quota.Ledger(key.namespace, limit)
        overdrawn = ledger.overdrawn
        others = (name for name in ledger.enter(key.name, claim) if name != key.name)
        self._tell(key.namespace, others, of_room=ledger.overdrawn != overdrawn)
        self._look_for_room(key.namespace, ledger)
        if not ledger:
            del self._ledgers[key.namespace]

    def _look_for_room(self, namespace: str, ledger: quota.Ledger) -> None:
        """It waits until the namespace is within its limit, so that a tenant cannot cause list after list."""
        if namespace in self._overfull and len(ledger) <= ledger.limit.operands:
            self._overfull.discard(namespace)
            self._list_again()

    def _tell(self, namespace: str, names: Iterable[str], *, of_room: bool) -> None:
        for name in names:
            self._wake(Key(namespace, name))
        if of_room:
            self._interests.changed(("room", namespace))


def _has_run(operand: Obj) -> bool:
    return bool(dig(operand, "status", "history"))


def _readiness(operand: Obj) -> Readiness:
    if is_terminating(operand):
        return Readiness.TERMINATING
    ready = condition_of(operand, "Ready") or {}
    if ready.get("status") == "True" and ready.get("observedGeneration") == operand["metadata"]["generation"]:
        return Readiness.READY
    return Readiness.GONE_BACK if has_gone_back(operand) else Readiness.UNREADY
