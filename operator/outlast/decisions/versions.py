"""Version ranges, and which release of a package an Operand gets."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from semantic_version import Version

from outlast.api import limits
from outlast.api.conditions import Condition
from outlast.api.errors import (
    AmbiguousVersion,
    InvalidRange,
    NamespaceNotAllowed,
    NoMatchingVersion,
    StepError,
    TemplateNotFound,
    UnapprovedVersion,
)

Precedence = tuple[Any, ...]
_Test = Callable[[str], bool]

_PART = r"([0-9]+|[xX*])"
_BOUND = re.compile(
    rf"(>=|<=|!=|~>|[<>=!~^])?v?{_PART}(?:\.{_PART})?(?:\.{_PART})?(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?"
)
_MEMO_ENTRIES = 20_000


@lru_cache(maxsize=8192)
def version_key(version: str) -> Precedence:
    """Sorts by SemVer precedence, in which build metadata does not count. Raises ValueError."""
    if len(version) > 2 * limits.RANGE_CHARS:  # as an annotation can be. A range's bounds are a little longer than it
        raise ValueError("too long for a version")
    parsed = Version(version)
    # Plain tuples, because the library's own key cannot be hashed and compares slowly.
    identifiers = tuple((0, int(part)) if part.isdigit() else (1, part) for part in parsed.prerelease)
    return parsed.major, parsed.minor, parsed.patch, not identifiers, identifiers


def is_upgrade(running: str | None, version: str) -> bool:
    return running is not None and version_key(version) > version_key(running)


def is_prerelease(version: str) -> bool:
    return "-" in version.partition("+")[0]


@dataclass(frozen=True)
class _Alternative:
    tests: tuple[_Test, ...]
    prereleases: bool


@dataclass(frozen=True)
class Range:
    """A range of versions, read as Helm reads it: an alternative admits pre-releases only if it names one."""

    alternatives: tuple[_Alternative, ...]
    exact: bool

    def admits(self, version: str) -> bool:
        try:
            version_key(version)
        except ValueError:
            return False
        return any(
            (alternative.prereleases or not is_prerelease(version)) and all(test(version) for test in alternative.tests)
            for alternative in self.alternatives
        )


@lru_cache(maxsize=1024)
def parse_range(text: str) -> Range:
    if len(text) > limits.RANGE_CHARS:
        raise InvalidRange(f"a version or a range may have at most {limits.RANGE_CHARS} characters")
    try:
        groups = [_bounds(alternative) for alternative in text.split("||")]
        alternatives = tuple(_Alternative(tuple(map(_test, group)), any(b[5] for b in group)) for group in groups)
    except ValueError:
        raise InvalidRange(
            f'"{text}" is not a version or a range; write one such as "1.2.3", "1.x", "~1.2" or ">=1.2 <2"'
        ) from None
    first = groups[0][0]
    alone = len(groups) == 1 and len(groups[0]) == 1
    return Range(alternatives, alone and first[1] in (None, "=") and len(_numbers(first)) == 3)


def _bounds(alternative: str) -> list[re.Match[str]]:
    text = re.sub(r"([^\s,]+)\s+-\s+([^\s,]+)", r">=\1 <=\2", alternative.strip())
    words = re.split(r"\s*,\s*|\s+", re.sub(r"([<>=!~^])\s+", r"\1", text))
    bounds = [bound for word in words if (bound := _BOUND.fullmatch(word))]
    if len(bounds) != len(words):
        raise ValueError(alternative)
    return bounds


def _numbers(bound: re.Match[str]) -> list[int]:
    parts = [part or "x" for part in bound.group(2, 3, 4)]
    numbers = [int(part) for part in parts if part.isdigit()]
    if not all(part.isdigit() for part in parts[: len(numbers)]):
        raise ValueError("a number follows a wildcard")
    return numbers


def _test(bound: re.Match[str]) -> _Test:
    operator, numbers, prerelease, build = bound[1] or "=", _numbers(bound), bound[5] or "", bound[6] or ""

    def at(parts: list[int], suffix: str) -> Precedence:
        return version_key(".".join(map(str, [*parts, 0, 0, 0][:3])) + suffix)

    def past(length: int) -> Precedence:
        """The lowest version, pre-releases included, that does not start with the first `length` numbers."""
        return at([*numbers[: length - 1], numbers[length - 1] + 1], "-0")

    if not numbers:
        return lambda _: operator not in ("<", ">", "!", "!=")
    low, whole = at(numbers, prerelease), len(numbers) == 3
    high = past(len(numbers))

    def within(version: str) -> bool:
        key = version_key(version)
        return key == low and version.endswith(build) if whole else low <= key < high

    match operator:
        case "=":
            return within
        case "!=" | "!":
            return lambda version: not within(version)
        case ">=":
            return lambda version: version_key(version) >= low
        case ">":
            return lambda version: version_key(version) > low if whole else version_key(version) >= high
        case "<=":
            return lambda version: version_key(version) <= low if whole else version_key(version) < high
        case "<":
            limit = at(numbers, prerelease or "-0")  # 2.0.0-rc.1 is not what "<2" asks for
        case "^":
            limit = past(next((i + 1 for i, number in enumerate(numbers) if number), len(numbers)))
        case _:
            limit = past(min(len(numbers), 2))
    return lambda version: version_key(version) < limit and (operator == "<" or version_key(version) >= low)


def is_approved(version: str, approved: Sequence[str]) -> bool:
    return not approved or version in approved or f"v{version}" in approved


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    allowed: tuple[str, ...] | None
    privileged: bool
    offered: bool  # if not, only what already runs it may use it
    withdrawn: bool = False  # then it is not offered either
    content: str = ""  # the template's digest

    def allows(self, namespace: str) -> bool:
        if self.allowed is None:
            return not self.privileged
        return any(fnmatchcase(namespace, glob) for glob in self.allowed)


@dataclass(frozen=True)
class Choice:
    release: Release | None  # None exactly when there is an error
    error: StepError | None
    approved: Condition | None
    available: str | None
    awaiting: str | None  # it would be chosen if it were approved


class Package:
    """The releases of one package at one moment. Make a new one when they change."""

    def __init__(self, name: str, releases: Iterable[Release], namesakes: Sequence["Package"] = ()) -> None:
        """`namesakes` are the packages that the name may be a slip for, the likeliest first."""
        self.name = name
        self._namesakes = namesakes
        self.releases = sorted(releases, key=lambda r: (version_key(r.version), r.name), reverse=True)
        self._by_precedence: dict[Precedence, list[Release]] = {}
        self._by_version: dict[str, list[Release]] = {}
        for release in self.releases:
            self._by_precedence.setdefault(version_key(release.version), []).append(release)
            self._by_version.setdefault(release.version, []).append(release)
        self._ranges: dict[str, list[Release]] = {}
        self._choices: dict[tuple[str, str | None, tuple[str, ...], str | None], Choice] = {}
        self._weight = 0  # of those two, in entries of ordinary size

    def of_version(self, version: str) -> Sequence[Release]:
        return self._by_version.get(version, ())

    def withdrawn(self, version: str) -> Release | None:
        """The withdrawn release of this version, unless another of that version is on offer."""
        releases = self._by_version.get(version, ())
        return None if any(r.offered for r in releases) else next((r for r in releases if r.withdrawn), None)

    def choose(self, namespace: str, wanted: str | None, approved: Sequence[str], running: str | None) -> Choice:
        question = (namespace, wanted or None, tuple(approved), running)
        choice = self._choices.get(question)
        if choice is None:
            # A tenant decides how long a question is, and how many ranges there are.
            self._weight += (
                1 + len(approved) // 4 + (0 if wanted in self._ranges or not wanted else len(self.releases) // 32)
            )
            if self._weight > _MEMO_ENTRIES:
                self._choices.clear()
                self._ranges.clear()
                self._weight = 0
            choice = self._choices[question] = self._choose(*question)
        # An exception collects the frames of every raise, so a remembered one must never be raised.
        return choice if choice.error is None else replace(choice, error=type(choice.error)(*choice.error.args))

    def _choose(self, namespace: str, wanted: str | None, approved: Sequence[str], running: str | None) -> Choice:
        text = wanted or running or "*"
        release = error = awaiting = available = None
        try:
            span = parse_range(text)
            floor = running if running and span.admits(running) else None
            best = self._highest(self._in_range(text), namespace, floor)
            newest = self._highest(self._in_range("*"), namespace, None) if span.exact else None
            available = max((r.version for r in (best, newest) if r), key=version_key, default=None)
            pick = best
            if best and not is_approved(best.version, approved):
                awaiting = best.version
                listed = [r for v in approved for r in self._by_version.get(v.removeprefix("v"), ())]
                listed.sort(key=lambda r: version_key(r.version), reverse=True)
                pick = self._highest((r for r in listed if r.offered and span.admits(r.version)), namespace, floor)
            if pick:
                release = self._only(
                    rival
                    for rival in self._by_precedence[version_key(pick.version)]
                    if rival.offered and rival.allows(namespace)
                    if span.admits(rival.version) and is_approved(rival.version, approved)
                )
            elif running and (floor or best):
                release = self._running(namespace, running)
            else:
                raise self._nothing_fits(namespace, text, best)
        except StepError as failure:
            error = type(failure)(*failure.args)
        current = running or (release.version if release else None)
        if available and current and version_key(available) <= version_key(current):
            available = None
        return Choice(release, error, _approval(current, approved, error), available, awaiting)

    def _in_range(self, text: str) -> list[Release]:
        if text not in self._ranges:
            span = parse_range(text)
            self._ranges[text] = [r for r in self.releases if r.offered and span.admits(r.version)]
        return self._ranges[text]

    @staticmethod
    def _highest(descending: Iterable[Release], namespace: str, above: str | None) -> Release | None:
        for release in descending:
            if above and version_key(release.version) <= version_key(above):
                break
            if release.allows(namespace):
                return release
        return None

    def _running(self, namespace: str, version: str) -> Release:
        releases = self._by_version.get(version)
        if not releases:
            raise TemplateNotFound(
                f"no OperandTemplate has version {version} of {self.name}, which is running; "
                "publish it again, or set spec.version to another"
            )
        allowed = [release for release in releases if release.allows(namespace)]
        if not allowed:
            raise _not_allowed(releases[0], namespace)
        return self._only([release for release in allowed if release.offered] or allowed)

    def _only(self, releases: Iterable[Release]) -> Release:
        first, *others = releases
        if others:
            names = ", ".join(sorted(release.name for release in (first, *others)))
            raise AmbiguousVersion(f"OperandTemplates {names} are all version {first.version} of {self.name}; keep one")
        return first

    def _nothing_fits(self, namespace: str, text: str, unapproved: Release | None) -> StepError:
        if unapproved:
            return UnapprovedVersion(
                f'no version of {self.name} that matches "{text}" is in spec.approvedVersions; '
                f"the highest is {unapproved.version}"
            )
        if matching := self._in_range(text):
            return _not_allowed(matching[0], namespace)
        gone = (r for r in self.releases if r.withdrawn and r.allows(namespace) and parse_range(text).admits(r.version))
        if withdrawn := next(gone, None):
            return NoMatchingVersion(f'{self.name} {withdrawn.version} is withdrawn, and no other matches "{text}"')
        offered = [release for release in self.releases if release.offered]
        if not offered:
            why = ": its TemplateSource has published or verified none" if self.releases else ""
            usable = [p.name for p in self._namesakes if any(r.offered and r.allows(namespace) for r in p.releases)]
            advice = f"; did you mean {usable[0]}?" if usable else ""
            return TemplateNotFound(f"no OperandTemplate offers the package {self.name}{why}{advice}")
        # A tenant is not told of versions that are kept from it.
        versions = list(dict.fromkeys(release.version for release in offered if release.allows(namespace)))
        if not versions:
            return _not_allowed(offered[0], namespace)
        shown = ", ".join(versions[:5]) + (", ..." if len(versions) > 5 else "")
        return NoMatchingVersion(f'no version of {self.name} matches "{text}"; it has {shown}')


def _not_allowed(release: Release, namespace: str) -> NamespaceNotAllowed:
    why = "is privileged, so it needs" if release.allowed is None else "needs"
    return NamespaceNotAllowed(
        f"namespace {namespace} may not use OperandTemplate {release.name}, which {why} it in allowedNamespaces"
    )


def _approval(version: str | None, approved: Sequence[str], error: StepError | None) -> Condition | None:
    if isinstance(error, UnapprovedVersion):
        return Condition("Approved", "False", error.reason, str(error))
    if not approved or version is None:
        return None
    if is_approved(version, approved):
        return Condition("Approved", "True", message=f"version {version} is approved")
    return Condition(
        "Approved", "False", "UnapprovedVersion", f"version {version} is running, but is not in spec.approvedVersions"
    )
