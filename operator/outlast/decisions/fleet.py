"""Pacing the Operands of a package through an upgrade.

Who is moving and who has failed is in the records, so the limits hold across a change of leader. Only the places
that were granted and not yet taken, and the use that namespaces have made of theirs, live here alone.
Nothing here does I/O, and the time is passed in.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from outlast.api import labels
from outlast.api.objects import Key, Obj, annotation, dig
from outlast.api.record import Record, Upgrade
from outlast.api.template import Rollout
from outlast.decisions.places import Ledger
from outlast.decisions.rollout import Member, Plan, Turn, deadline, patience, plan, soak_of
from outlast.decisions.versions import Package, Release, is_upgrade

_PROMPTLY = 0.02
_EACH_MEMBER = 20e-6  # seconds between two plans, which walk all members, so that they take a bounded share of time
_AT_LEISURE = 1.0  # only the counts in the templates' status depend on it
_ROLL_CALL = 60.0  # for how long a rollout waits to hear from the Operands of one last namespace
_ASK_AGAIN = 5.0
_PREPARATIONS = 5  # rounds, each for what has changed during the last
_FEW = 16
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
    arrived: Upgrade | None = None  # its last part in a rollout that ended well, if it is failing or left a release
    failing: bool = False  # its revision has been healthy, and by the template's rules is not now
    leaving: str | None = None  # the withdrawn version that it would go back from if it were let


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
        self._chosen: dict[str, tuple[Package, dict[Key, Release | None]]] = {}  # what each gets of those releases
        self._unseen: set[Key] = set()
        self._calling_since: float | None = None
        self._granted: dict[Key, _Grant] = {}
        self._halts: dict[str, tuple[object, ...]] = {}  # by template name: the terms under which it halted
        # Of the rollouts in which someone waits: by package, and then by template and whether it is withdrawn.
        self._ledgers: dict[str, dict[tuple[str, bool], Ledger]] = {}

    @property
    def is_complete(self) -> bool:
        return not self._unseen

    def expect(self, keys: Iterable[Key]) -> None:
        """A new leader lets nobody move until it has heard from all, or `may_plan` gives up on one namespace."""
        self._unseen = set(keys)

    def may_plan(self, package: str, now: float) -> bool:
        """Whether enough have been heard from. A tenant who makes their passes slow holds up only their own."""
        if self.is_complete:
            return True
        if self._calling_since is None:
            self._calling_since = now
        self._review(package, _ASK_AGAIN)
        late = self._late
        return now >= self._calling_since + _ROLL_CALL and all(key.namespace == late for key in self._unseen)

    @property
    def _late(self) -> str | None:
        """A namespace that has not been heard from in full."""
        return next((key.namespace for key in self._unseen), None)

    def knows(self, key: Key) -> bool:
        return key in self._packages

    def note(self, key: Key, standing: Standing | None) -> None:
        package = self._packages.get(key)
        if package in self._chosen and standing != self._standings[package][key]:
            self._chosen[package][1].pop(key, None)
        if package and (standing is None or standing.package != package):
            del self._standings[package][key], self._packages[key]
            self._granted.pop(key, None)
            if not self._standings[package]:
                del self._standings[package]
                self._chosen.pop(package, None)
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
        upgrade = record.part()
        if "rollout" not in template["spec"]:
            return Turn.GO
        if upgrade and upgrade.failed and (upgrade.leaving or upgrade.version) == template["spec"]["version"]:
            is_asked_for = record.annotations.get(labels.REQUESTED_AT, "") != upgrade.requested_at
            if is_asked_for or (self.is_complete and not self.is_halted(template)):
                return Turn.GO
        elif (grant := self._granted.get(record.key)) and grant.template == template["metadata"]["name"]:
            return Turn.GO
        return Turn.HALTED if self.is_halted(template) else Turn.WAIT

    def is_halted(self, template: Obj) -> bool:
        """Whether failures have halted the rollout of this template.

        A halt stands until someone resumes, even if the Operands that failed are pinned or deleted meanwhile.
        """
        name, status = template["metadata"]["name"], template.get("status", {})
        shown = template["metadata"]["uid"], status.get("observedGeneration"), status.get("lastHandledReconcileAt", "")
        return _terms(template) in (self._halts.get(name), status.get("halted") and shown)

    def prepare(self, package: str) -> Iterator[None]:
        """Choose the Operands' releases ahead of a plan, and yield after each so that the caller can let others run.

        A tenant decides how many ranges there are, and how long each takes to read. The few that change meanwhile are
        left to the plan.
        """
        for _ in range(_PREPARATIONS):
            releases, chosen = self._choices(package)
            unknown = [key for key in self._standings.get(package, ()) if key not in chosen]
            if not releases.releases or len(unknown) <= _FEW:
                return
            for key in unknown:
                if standing := self._standings.get(package, {}).get(key):
                    chosen[key] = _release_for(key, standing, releases)
                    yield

    def _choices(self, package: str) -> tuple[Package, dict[Key, Release | None]]:
        releases, known = self._catalog.package(package), self._chosen.get(package)
        if known is None or known[0] is not releases:
            known = releases, {}
            if package in self._standings:
                self._chosen[package] = known
        return known

    def plan(self, package: str, now: float) -> dict[str, Plan]:
        """Grant the places that are free. Returns how things stand, by template name."""
        members = self._members(package, now)
        plans, earlier, ledgers = {}, self._ledgers.pop(package, {}), {}
        for template in self._catalog.templates(package):
            name = template["metadata"]["name"]
            if name in members or dig(template, "status", "halted") or name in self._halts:
                way = name, bool(template["spec"].get("withdrawn"))
                ledger = earlier.get(way) or Ledger(now)
                plans[name] = self._pace(template, members.get(name, []), ledger, now)
                if "rollout" in template["spec"] and plans[name].waiting:
                    ledgers[way] = ledger
        if ledgers:
            self._ledgers[package] = ledgers
        return plans

    def _pace(self, template: Obj, members: list[tuple[Member, bool]], ledger: Ledger, now: float) -> Plan:
        name, rollout, was_halted = template["metadata"]["name"], rollout_of(template), self.is_halted(template)
        if late := self._late:  # nobody knows how many of its places it has taken already
            members = [(m, blocked or (m.state == "waiting" and m.key.namespace == late)) for m, blocked in members]
        movable = [member for member, blocked in members if not blocked]
        if rollout:
            ledger.note(movable, now)
        result = plan(rollout, movable, ledger.usage, [member for member, blocked in members if blocked])
        halted = rollout is not None and (result.halted or was_halted)
        if halted != (name in self._halts):
            for member, _ in members:  # their UpgradePending changes
                if member.state != "updated":
                    if self._granted.pop(member.key, None):
                        ledger.take_back(member.key)
                    self._wake(member.key)
        if halted:
            self._halts[name] = _terms(template)
        else:
            self._halts.pop(name, None)
            ledger.grant(result.admit if rollout else ())
            for key in result.admit if rollout else ():
                self._granted[key] = _Grant(name, now)
                self._wake(key)
                self._review(template["spec"]["package"], patience(rollout) + _TIME_TO_FAIL)
        staying = sum(blocked and member.state == "updated" for member, blocked in members)
        updated = staying if template["spec"].get("withdrawn") else result.updated  # those that still run it
        waiting = result.waiting + len(members) - len(movable) - staying
        return replace(result, halted=halted, updated=updated, waiting=waiting)

    def _members(self, package: str, now: float) -> dict[str, list[tuple[Member, bool]]]:
        """By the name of the template that each is headed for, and with whether it is blocked."""
        (releases, chosen), members = self._choices(package), defaultdict(list)
        withdrawn = [template for template in self._catalog.templates(package) if template["spec"].get("withdrawn")]
        for key, standing in self._standings.get(package, {}).items():
            grant, is_queued = self._granted.pop(key, None), False
            for template in withdrawn:
                if member := _leaver(key, standing, template):
                    is_queued |= member.state == "waiting" and not self.is_halted(template)
                    member = self._timed(member, standing, template, grant, now)
                    members[template["metadata"]["name"]].append((member, False))
                elif standing.running == template["spec"]["version"]:
                    members[template["metadata"]["name"]].append((Member(key, standing.wave, "updated", True), True))
            if key not in chosen:
                chosen[key] = _release_for(key, standing, releases)
            release = chosen[key]
            if unfinished := self._unfinished(package, standing, release):
                member = Member(key, standing.wave, "updating", bool(standing.upgrade and standing.upgrade.was_healthy))
                members[unfinished["metadata"]["name"]].append(
                    (self._timed(member, standing, unfinished, None, now), False)
                )
            if release is None or release.withdrawn:
                continue
            template = self._catalog.template(package, release.name)
            if member := _member(key, standing, template):
                blocked = member.state == "waiting" and (standing.blocked or is_queued)  # it goes back first
                member = self._timed(member, standing, template, None if blocked else grant, now)
                members[release.name].append((member, blocked))
        return members

    def _unfinished(self, package: str, standing: Standing, chosen: Release | None) -> Obj | None:
        """The template that an Operand is still moving to, although it has since chosen another."""
        upgrade = standing.upgrade
        if upgrade is None or upgrade.failed or upgrade.leaving or upgrade.version != standing.running:
            return None
        if chosen and chosen.version == upgrade.version:
            return None
        offered = (template for template in self._catalog.templates(package) if not template["spec"].get("withdrawn"))
        return next((template for template in offered if template["spec"]["version"] == upgrade.version), None)

    def _timed(self, member: Member, standing: Standing, template: Obj, grant: _Grant | None, now: float) -> Member:
        """The member with the place that it has taken or been granted, and with whether that has lapsed."""
        if member.state == "updating" and (upgrade := standing.upgrade):
            since, margin = upgrade.started, 0 if standing.disturbed else _TIME_TO_FAIL
            if upgrade.soak:  # it may start again, up to one soak and one timeout after it began
                since, margin = upgrade.soak.began, margin + 2 * soak_of(rollout_of(template))
            lapsed = self._has_lapsed(template, since, margin, now)
            is_doubt = member.counts and not standing.disturbed and _is_unforgiven(upgrade, template)
            return replace(member, lapsed=lapsed, suspect=lapsed and is_doubt)
        if member.state == "waiting" and grant and grant.template == template["metadata"]["name"]:
            self._granted[member.key] = grant
            return replace(member, state="updating", lapsed=self._has_lapsed(template, grant.at, _TIME_TO_FAIL, now))
        return member

    def _has_lapsed(self, template: Obj, since: float, margin: float, now: float) -> bool:
        """Whether a place has been held for too long. If not, it asks for a review at that time."""
        if (rollout := rollout_of(template)) is None:
            return False
        left = deadline(since, patience(rollout), self.leading_since) + margin - now
        if left > 0:
            self._review(template["spec"]["package"], left)
        return left <= 0

    def _ask(self, package: str) -> None:
        soonest = _EACH_MEMBER * len(self._standings.get(package, ()))
        self._review(package, max(soonest, _PROMPTLY if package in self._ledgers else _AT_LEISURE))


def _release_for(key: Key, standing: Standing, releases: Package) -> Release | None:
    if not releases.releases:
        return None
    return releases.choose(key.namespace, standing.wanted, standing.approved, standing.running).release


def _member(key: Key, standing: Standing, template: Obj) -> Member | None:
    version, upgrade = template["spec"]["version"], standing.upgrade
    if upgrade and upgrade.version == version and not upgrade.leaving:
        if upgrade.failed:
            return _failed(key, standing, upgrade, template)
        if standing.running == version:  # otherwise it has turned back, and queues again
            return Member(key, standing.wave, "updating", upgrade.was_healthy)
    if is_upgrade(standing.running, version):
        return Member(key, standing.wave, "waiting", standing.healthy)
    if standing.running != version or not standing.settled:
        return None
    if standing.failing and (part := standing.arrived) and part.version == version and not part.leaving:
        counts = part.was_healthy and not part.edited and _is_unforgiven(part, template)
        return Member(key, standing.wave, "failing", counts)
    return Member(key, standing.wave, "updated", True)


def _leaver(key: Key, standing: Standing, template: Obj) -> Member | None:
    """Its part in the way back from a withdrawn template. One that is unwell takes any spare place at once."""
    version, upgrade = template["spec"]["version"], standing.upgrade
    if upgrade and upgrade.leaving == version:
        if upgrade.failed:
            return _failed(key, standing, upgrade, template)
        return Member(key, standing.wave, "updating", upgrade.was_healthy)
    if standing.leaving == version:
        return Member(key, standing.wave if standing.healthy else -1, "waiting", standing.healthy)
    has_left = standing.arrived and standing.arrived.leaving == version and standing.running != version
    return Member(key, standing.wave, "updated", True) if has_left else None


def _failed(key: Key, standing: Standing, upgrade: Upgrade, template: Obj) -> Member:
    stands = _is_unforgiven(upgrade, template)
    counts, suspect = upgrade.blamed and stands, upgrade.suspected and stands
    return Member(key, standing.wave, "failed", counts, suspect, forgiven=upgrade.blamed and not stands)


def _is_unforgiven(upgrade: Upgrade, template: Obj) -> bool:
    return upgrade.rollout_token == rollout_token(template)


def _terms(template: Obj) -> tuple[object, ...]:
    return template["metadata"]["uid"], template["metadata"]["generation"], rollout_token(template)
