"""One pass over a TemplateSource's repository: list, resolve, verify, pull, check, publish."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from outlast.api import limits
from outlast.api.errors import (
    AuthenticationFailed,
    InvalidTemplate,
    NoMatchingVersion,
    NotFound,
    StepError,
    VerificationFailed,
    VersionConflict,
)
from outlast.api.source import SourceSpec
from outlast.api.template import TemplateSpec
from outlast.authoring.charts.packing import PackedChart
from outlast.controllers.source.origins import Origin, Seen, open_origin
from outlast.controllers.source.publications import Publications, has_chart
from outlast.controllers.source.wrapping import template_of
from outlast.decisions.versions import is_prerelease, parse_range, version_key
from outlast.kube.client import Api
from outlast.registry import artifact
from outlast.registry.content import Altered, BadContent, is_digest, short
from outlast.registry.cosign import Verifier
from outlast.registry.http import Outage
from outlast.registry.keys import load_keys
from outlast.sandbox.pool import Sandbox

_AT_ONCE = 4


@dataclass
class Memory:
    """What spares the next pass a download. It lasts until the spec changes or a pass is requested."""

    inputs: object
    verify_again: bool = False
    failed_passes: int = 0
    has_charts: bool = False
    seen: Seen = field(default_factory=Seen)
    verifier: Verifier | None = None
    signers: dict[str, str] = field(default_factory=dict)  # by digest, for versions that failed at a later step
    refused: dict[str, tuple[object, type[StepError], str]] = field(default_factory=dict)  # by version


@dataclass(frozen=True)
class _Pulled:
    spec: TemplateSpec
    digest: str
    signer: str | None


class Fetch:
    def __init__(self, api: Api, sandbox: Sandbox, spec: SourceSpec, published: Publications, memory: Memory) -> None:
        self._api = api
        self._sandbox = sandbox
        self._spec = spec
        self._published = published
        self._memory = memory
        self._found = False
        self.failures: list[tuple[str, StepError]] = []

    @property
    def complete(self) -> bool:
        return not any(error.condition == "FetchFailed" for _, error in self.failures)

    def stop(self, error: StepError) -> None:
        self.failures.insert(0, ("", error))

    async def run(self) -> None:
        """Raises what stops the whole pass. One version's failure goes into `failures`, and stops no other."""
        if self._spec.verify and self._memory.verifier is None:
            self._memory.verifier = Verifier(load_keys(self._spec.verify.public_keys))
        async with open_origin(self._api, self._spec, self._memory.seen) as origin:
            in_range, taken = await asyncio.to_thread(self._in_range, await origin.versions()), 0
            # The first versions may show that these are charts, of which fewer are taken.
            while batch := in_range[taken : min(taken + _AT_ONCE, self._most())]:
                await self._take(origin, batch)
                taken += len(batch)
            # These are still offered, so they too need a signature. Having none is no failure of the source.
            for version in sorted(self._published.own.keys() - set(in_range[:taken])):
                await self._verify_published(origin, version)
        self._memory.verify_again &= not self.complete
        if not self._found:
            raise NotFound(origin.lacks(self._spec.version))

    def _most(self) -> int:
        spec, own = self._spec, self._published.own.values()
        charts = self._memory.has_charts or spec.chart or spec.is_chart_repository or any(map(has_chart, own))
        return spec.max_versions or (limits.SOURCE_CHART_VERSIONS if charts else limits.SOURCE_VERSIONS)

    def _in_range(self, versions: Collection[str]) -> list[str]:
        try:
            wanted = parse_range(self._spec.version)
        except NoMatchingVersion as error:
            raise NotFound(f"spec.version: {error}") from None
        return sorted(sorted(filter(wanted.admits, versions)), key=version_key, reverse=True)

    async def _take(self, origin: Origin, versions: list[str]) -> None:
        """Published strictly from the highest down: an Operand with no `version` stays on the first that it sees."""
        results = await asyncio.gather(*(self._look(origin, version) for version in versions), return_exceptions=True)
        for version, result in zip(versions, results, strict=True):
            try:
                if isinstance(result, BaseException):
                    raise result
                if result is not None:
                    await self._published.publish(result.spec, result.digest, result.signer)
                    self._memory.signers.pop(result.digest, None)
            except (Outage, AuthenticationFailed):
                raise
            except StepError as error:
                self._found = True
                self.failures.append((version, error))
                if isinstance(result, _Pulled):
                    self._memory.refused[version] = (result.digest, None), type(error), str(error)

    async def _look(self, origin: Origin, version: str) -> _Pulled | None:
        """The template to publish for this version, if there is one."""
        held = self._published.digest_of(version)
        try:
            digest = await origin.resolve(version, held)
        except Altered as error:
            raise InvalidTemplate(str(error)) from None
        self._found |= digest is not None
        edited = held != digest and is_prerelease(version)
        if version in self._published.own:
            failure = await self._verify_published(origin, version)
            if failure and not edited:
                raise failure
        if digest is None or digest == held:  # None: deleted since the listing
            return None
        if version in self._published.own and not edited:
            await self._follow_repacking(origin, version, digest)
            return None
        signer = self._memory.signers.get(digest)
        if self._memory.verifier and signer is None:
            signer = self._memory.signers[digest] = await origin.verify(self._memory.verifier, digest)
        return _Pulled(await self._admit(origin, version, digest), digest, signer)

    async def _follow_repacking(self, origin: Origin, version: str, digest: str) -> None:
        """A release has a new digest. That is a conflict, unless a chart repository packed the same files again."""
        held = self._published.digest_of(version)
        moved = VersionConflict(origin.moved(short(held or "an unknown digest"), short(digest)))
        inputs = digest, held
        if not self._spec.is_chart_repository or self._memory.refused.get(version, (None,))[0] == inputs:
            raise moved
        try:
            ours, theirs = await self._published.whole(version), await self._pull(origin, version, digest)
        except Altered as error:
            raise InvalidTemplate(str(error)) from None
        except InvalidTemplate:
            same = False
        else:
            same = await asyncio.to_thread(artifact.same_chart, ours, theirs)
        if not same:
            self._memory.refused[version] = inputs, VersionConflict, str(moved)
            raise moved
        await self._published.note_digest(version, digest)

    async def _verify_published(self, origin: Origin, version: str) -> VerificationFailed | None:
        """By the digest that it was published from, wherever its tag points now."""
        verifier, digest = self._memory.verifier, self._published.digest_of(version)
        if verifier is None or (self._published.is_verified(version) and not self._memory.verify_again):
            return None
        try:
            if digest is None or not is_digest(digest):
                raise VerificationFailed("its OperandTemplate has lost its digest; delete it to fetch it again")
            await self._published.mark(version, await origin.verify(verifier, digest))
        except VerificationFailed as error:
            await self._published.mark(version, None)
            return error
        return None

    async def _admit(self, origin: Origin, version: str, digest: str) -> TemplateSpec:
        rival = None if version in self._published.own else await self._published.rival(version)
        inputs = digest, rival and (rival[0], hash(rival[1].model_dump_json()))
        refused = self._memory.refused.get(version)
        if refused and refused[0] == inputs:
            raise refused[1](refused[2])
        try:
            spec = await self._pull(origin, version, digest)
            if rival and not await asyncio.to_thread(artifact.same_release, spec, rival[1]):
                raise VersionConflict(f"OperandTemplate {rival[0]} holds this version with other content; delete it")
        except Altered as error:
            raise InvalidTemplate(str(error)) from None  # not remembered, since the registry may be repaired
        except (InvalidTemplate, VersionConflict) as error:
            self._memory.refused[version] = inputs, type(error), str(error)
            raise
        return spec

    async def _pull(self, origin: Origin, version: str, digest: str) -> TemplateSpec:
        try:
            pulled = await origin.pull(version, digest)
        except Altered:
            raise
        except BadContent as error:
            raise InvalidTemplate(str(error)) from None
        self._memory.has_charts |= isinstance(pulled, PackedChart) or pulled.chart is not None
        spec = template_of(pulled, self._spec, version)
        await self._sandbox.check(spec)
        return spec
