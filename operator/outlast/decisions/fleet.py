"""Pacing the Operands of a package through an upgrade.

Who is moving and who has failed is in the records, so the limits hold across a change of leader. Only the places
that were granted and not yet taken live here alone. Nothing here does I/O, and the time is passed in.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from outlast.api import labels
from outlast.api.objects import Key, Obj, annotation, dig
from outlast.api.record import Record, Upgrade
from outlast.api.template import Rollout
from outlast.decisions.rollout import Member, Plan, Turn, deadline, patience, plan
from outlast.decisions.versions import Package, is_upgrade

_PROMPTLY = 0.02
_AT_LEISURE = 1.0  # only the counts in the templates' status depend on it
_TIME_TO_FAIL = 60.0  # one that is about to be rolled back keeps its place until that is recorded


class Templates(Protocol):
    def package(self, name: str) -> Package: ...
    def templates(self, package: str) -> list[Obj]: ...
    def template(self, package: str, name: str) -> Obj: ...


class _Grant(NamedTuple):
    template: str
    at: float


@dataclass(frozen=True, slots=True)
class Standing:
    """What pacing needs to know of one Operand."""

    package: str
    wanted: str | None
    approved: tuple[str, ...]
    wave: int
    running: str | None
    settled: bool
    healthy: bool
    upgrade: Upgrade | None
    blocked: bool = False  # it would not move if it were let: suspended, bad values, a dependency
    disturbed: bool = False  # its tenant has suspended it, or given it a fresh timeout, since it set out


def rollout_of(template: Obj) -> Rollout | None:
    stated = template["spec"].get("rollout")
    return None if stated is None else Rollout.stored(stated)


def rollout_token(template: Obj) -> str:
    return annotation(template, labels.REQUESTED_AT) or ""


class Fleet:
    def __init__(
        self, catalog: Templates, wake: Callable[[Key], None], review: Callable[[str, float], None], now: float
    ) -> None:
        """`review(package, delay)` asks for a call of `plan`."""
        self.leading_since = now
        self._catalog = catalog
        self._wake = wake
        self._review = review
        self._standings: defaultdict[str, dict[Key, Standing]] = defaultdict(dict)
        self._packages: dict[Key, str] = {}
        self._unseen: set[Key] = set()
        self._granted: dict[Key, _Grant] = {}
        self._halts: dict[str, tuple[object, ...]] = {}  # by template name: the terms under which it halted
        self._queueing: set[str] = set()  # packages with someone waiting

    @property
    def is_complete(self) -> bool:
        return not self._unseen

    def expect(self, keys: Iterable[Key]) -> None:
        """A new leader lets nobody move until it has heard from all."""
        self._unseen = set(keys)

    def knows(self, key: Key) -> bool:
        return key in self._packages

    def note(self, key: Key, standing: Standing | None) -> None:
        package = self._packages.get(key)
        if package and (standing is None or standing.package != package):
            del self._standings[package][key], self._packages[key]
            self._granted.pop(key, None)
            if not self._standings[package]:
                del self._standings[package]
            self._ask(package)
        if standing and standing != self._standings[standing.package].get(key):
            self._standings[standing.package][key], self._packages[key] = standing, standing.package
            self._ask(standing.package)
        self.heard_from(key)

    def heard_from(self, key: Key) -> None:
        if key in self._unseen:
            self._unseen.discard(key)
            for package, standings in () if self._unseen else self._standings.items():
                self._review(package, 0)
                for other, standing in standings.items():
                    if standing.upgrade and standing.upgrade.failed:  # it may have been waiting for this to try again
                        self._wake(other)

    def turn(self, record: Record, template: Obj) -> Turn:
        """Whether an Operand may move to this template now. One that has failed on it does not queue again."""
        upgrade = record.upgrade
        if "rollout" not in template["spec"]:
            return Turn.GO
        if upgrade and upgrade.failed and upgrade.version == template["spec"]["version"]:
            is_asked_for = record.annotations.get(labels.REQUESTED_AT, "") != upgrade.requested_at
            if is_asked_for or (self.is_complete and not self.is_halted(template)):
                return Turn.GO
        elif (grant := self._granted.get(record.key)) and grant.template == template["metadata"]["name"]:
            return Turn.GO
        return Turn.HALTED if self.is_halted(template) else Turn.WAIT

    def is_halted(self, template: Obj) -> bool:
        """A halt stands until someone resumes, even if the Operands that failed are pinned or deleted meanwhile."""
        name, status = template["metadata"]["name"], template.get("status", {})
        shown = template["metadata"]["uid"], status.get("observedGeneration"), status.get("lastHandledReconcileAt", "")
        return _terms(template) in (self._halts.get(name), status.get("halted") and shown)

    def plan(self, package: str, now: float) -> dict[str, Plan]:
        """Grant the places that are free. Returns how things stand, by template name."""
        members = self._members(package, now)
        plans, waiting = {}, False
        for template in self._catalog.templates(package):
            name = template["metadata"]["name"]
            if name in members or dig(template, "status", "halted") or name in self._halts:
                plans[name] = self._pace(template, members.get(name, []), now)
                waiting |= "rollout" in template["spec"] and plans[name].waiting > 0
        (self._queueing.add if waiting else self._queueing.discard)(package)
        return plans

    def _pace(self, template: Obj, members: list[tuple[Member, bool]], now: float) -> Plan:
        name, rollout, was_halted = template["metadata"]["name"], rollout_of(template), self.is_halted(template)
        movable = [member for member, blocked in members if not blocked]
        result = plan(rollout, movable)
        halted = rollout is not None and (result.halted or was_halted)
        if halted != (name in self._halts):
            for member, _ in members:  # their UpgradePending changes
                if member.state != "updated":
                    self._granted.pop(member.key, None)
                    self._wake(member.key)
        if halted:
            self._halts[name] = _terms(template)
        else:
            self._halts.pop(name, None)
            for key in result.admit if rollout else ():
                self._granted[key] = _Grant(name, now)
                self._wake(key)
                self._review(template["spec"]["package"], patience(rollout) + _TIME_TO_FAIL)
        return replace(result, halted=halted, waiting=result.waiting + len(members) - len(movable))

    def _members(self, package: str, now: float) -> dict[str, list[tuple[Member, bool]]]:
        """By the name of the template that each is headed for, and with whether it is blocked."""
        releases, members = self._catalog.package(package), defaultdict(list)
        for key, standing in self._standings.get(package, {}).items():
            release = releases.choose(key.namespace, standing.wanted, standing.approved, standing.running).release
            grant = self._granted.pop(key, None)
            if release is None:
                continue
            template = self._catalog.template(package, release.name)
            if (member := _member(key, standing, template)) is None:
                continue
            if member.state == "updating" and standing.upgrade:
                margin = 0 if standing.disturbed else _TIME_TO_FAIL
                lapsed = self._has_lapsed(template, standing.upgrade.started, margin, now)
                is_doubt = member.counts and not standing.disturbed and _is_unforgiven(standing.upgrade, template)
                member = replace(member, lapsed=lapsed, suspect=lapsed and is_doubt)
            elif member.state == "waiting" and not standing.blocked and grant and grant.template == release.name:
                self._granted[key] = grant
                lapsed = self._has_lapsed(template, grant.at, _TIME_TO_FAIL, now)
                member = replace(member, state="updating", lapsed=lapsed)
            members[release.name].append((member, standing.blocked and member.state == "waiting"))
        return members

    def _has_lapsed(self, template: Obj, since: float, margin: float, now: float) -> bool:
        """Whether a place has been held for too long. If not, it asks for a review at that time."""
        if (rollout := rollout_of(template)) is None:
            return False
        left = deadline(since, patience(rollout), self.leading_since) + margin - now
        if left > 0:
            self._review(template["spec"]["package"], left)
        return left <= 0

    def _ask(self, package: str) -> None:
        self._review(package, _PROMPTLY if package in self._queueing else _AT_LEISURE)


def _member(key: Key, standing: Standing, template: Obj) -> Member | None:
    version, upgrade = template["spec"]["version"], standing.upgrade
    if upgrade and upgrade.version == version:
        if upgrade.failed:
            stands = _is_unforgiven(upgrade, template)
            return Member(key, standing.wave, "failed", upgrade.blamed and stands, upgrade.suspected and stands)
        if standing.running == version:  # otherwise it has turned back, and queues again
            return Member(key, standing.wave, "updating", upgrade.was_healthy)
    if is_upgrade(standing.running, version):
        return Member(key, standing.wave, "waiting", standing.healthy)
    return Member(key, standing.wave, "updated", True) if standing.running == version and standing.settled else None


def _is_unforgiven(upgrade: Upgrade, template: Obj) -> bool:
    return upgrade.rollout_token == rollout_token(template)


def _terms(template: Obj) -> tuple[object, ...]:
    return template["metadata"]["uid"], template["metadata"]["generation"], rollout_token(template)
