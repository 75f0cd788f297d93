"""Pacing the Operands of a package through an upgrade.

Who is moving and who has failed is in the records, so the limits hold across a change of leader. Only the places
that were granted and not yet taken live here alone.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from outlast.api import labels
from outlast.api.objects import Key, Obj, annotation, dig
from outlast.api.record import Upgrade
from outlast.api.template import Rollout
from outlast.controllers.catalog import Catalog
from outlast.decisions.rollout import Member, Plan, plan
from outlast.decisions.versions import version_key

_PROMPTLY = 0.02
_AT_LEISURE = 1.0  # only the counts in the templates' status depend on it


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


def rollout_of(template: Obj) -> Rollout | None:
    stated = template["spec"].get("rollout")
    return None if stated is None else Rollout.stored(stated)


def rollout_token(template: Obj) -> str:
    return annotation(template, labels.REQUESTED_AT) or ""


class Fleet:
    def __init__(self, catalog: Catalog, wake: Callable[[Key], None], review: Callable[[str, float], None]) -> None:
        """`review(package, delay)` asks for a call of `plan`."""
        self._catalog = catalog
        self._wake = wake
        self._review = review
        self._standings: defaultdict[str, dict[Key, Standing]] = defaultdict(dict)
        self._packages: dict[Key, str] = {}
        self._unseen: set[Key] = set()
        self._granted: dict[Key, str] = {}  # the template's name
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
            for package in () if self._unseen else self._standings:
                self._review(package, 0)

    def admits(self, key: Key, template: Obj, upgrade: Upgrade | None, requested_at: str) -> bool:
        if "rollout" not in template["spec"]:
            return True
        if upgrade and upgrade.failed and upgrade.version == template["spec"]["version"]:
            return requested_at != upgrade.requested_at or (self.is_complete and not self.is_halted(template))
        if self._granted.get(key) == template["metadata"]["name"]:
            return True
        self._queueing.add(template["spec"]["package"])
        self._ask(template["spec"]["package"])
        return False

    def is_halted(self, template: Obj) -> bool:
        """A halt stands until someone resumes, even if the Operands that failed are pinned or deleted meanwhile."""
        name, status = template["metadata"]["name"], template.get("status", {})
        shown = template["metadata"]["uid"], status.get("observedGeneration"), status.get("lastHandledReconcileAt", "")
        return _terms(template) in (self._halts.get(name), status.get("halted") and shown)

    def plan(self, package: str) -> dict[str, Plan]:
        """Grant the places that are free. Returns how things stand, by template name."""
        members = self._members(package)
        plans, waiting = {}, False
        for template in self._catalog.templates(package):
            name = template["metadata"]["name"]
            if name in members or dig(template, "status", "halted") or name in self._halts:
                plans[name] = self._pace(template, members.get(name, []))
                waiting |= "rollout" in template["spec"] and plans[name].waiting > 0
        (self._queueing.add if waiting else self._queueing.discard)(package)
        return plans

    def _pace(self, template: Obj, members: list[tuple[Member, bool]]) -> Plan:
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
                self._granted[key] = name
                self._wake(key)
        return replace(result, halted=halted, waiting=result.waiting + len(members) - len(movable))

    def _members(self, package: str) -> dict[str, list[tuple[Member, bool]]]:
        """By the name of the template that each is headed for, and with whether it is blocked."""
        releases, members = self._catalog.package(package), defaultdict(list)
        for key, standing in self._standings.get(package, {}).items():
            release = releases.choose(key.namespace, standing.wanted, standing.approved, standing.running).release
            member = _member(key, standing, self._catalog.template(package, release.name)) if release else None
            granted = self._granted.pop(key, None)
            if release is None or member is None:
                continue
            if member.state == "waiting" and not standing.blocked and granted == release.name:
                self._granted[key], member = granted, replace(member, state="updating")
            members[release.name].append((member, standing.blocked and member.state == "waiting"))
        return members

    def _ask(self, package: str) -> None:
        self._review(package, _PROMPTLY if package in self._queueing else _AT_LEISURE)


def is_upgrade(running: str | None, version: str) -> bool:
    return running is not None and version_key(version) > version_key(running)


def _member(key: Key, standing: Standing, template: Obj) -> Member | None:
    version, upgrade = template["spec"]["version"], standing.upgrade
    if upgrade and upgrade.version == version:
        if upgrade.failed:
            blamed = upgrade.blamed and upgrade.rollout_token == rollout_token(template)
            return Member(key, standing.wave, "failed", blamed)
        return Member(key, standing.wave, "updating", upgrade.was_healthy)
    if is_upgrade(standing.running, version):
        return Member(key, standing.wave, "waiting", standing.healthy)
    return Member(key, standing.wave, "updated", True) if standing.running == version and standing.settled else None


def _terms(template: Obj) -> tuple[object, ...]:
    return template["metadata"]["uid"], template["metadata"]["generation"], rollout_token(template)
