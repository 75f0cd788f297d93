"""One pass over a TemplateSource's repository: list, resolve, verify, pull, check, publish."""

import asyncio
import ssl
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
from outlast.controllers.source.publications import Publications
from outlast.decisions.versions import is_prerelease, parse_range, version_key
from outlast.kube.client import Api
from outlast.kube.resources import SECRETS
from outlast.registry import artifact
from outlast.registry.client import Client, connect
from outlast.registry.content import Altered, BadContent, is_digest, short
from outlast.registry.cosign import Verifier
from outlast.registry.credentials import Credentials
from outlast.registry.http import Outage
from outlast.registry.keys import load_keys
from outlast.registry.pull_secret import read_secret
from outlast.registry.repository import Repository, tag_of, version_of
from outlast.sandbox.pool import Sandbox

_AT_ONCE = 4


@dataclass
class Memory:
    """What spares the next pass a download. It lasts until the spec changes or a pass is requested."""

    inputs: object
    verify_again: bool = False
    failed_passes: int = 0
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
        repository = Repository.parse(self._spec.url, insecure=self._spec.insecure)
        async with connect(repository, *await self._access(repository)) as client:
            wanted = self._in_range(await client.tags())
            for start in range(0, len(wanted), _AT_ONCE):
                await self._take(client, wanted[start : start + _AT_ONCE])
            # These are still offered, so they too need a signature. Having none is no failure of the source.
            for version in sorted(self._published.own.keys() - set(wanted)):
                await self._verify_published(client, version)
        self._memory.verify_again &= not self.complete
        if not wanted:
            raise NotFound(f'{repository} has no tag that is a version in the range "{self._spec.version}"')

    async def _access(self, repository: Repository) -> tuple[Credentials | None, ssl.SSLContext | None]:
        ref = self._spec.secret_ref
        if ref is None:
            return None, None
        secret = await self._api.get(SECRETS, ref.namespace, ref.name)
        if secret is None:
            raise AuthenticationFailed(f"spec.secretRef: Secret {ref.namespace}/{ref.name} does not exist")
        return await asyncio.to_thread(read_secret, secret, repository)

    def _in_range(self, tags: set[str]) -> list[str]:
        try:
            wanted = parse_range(self._spec.version)
        except NoMatchingVersion as error:
            raise NotFound(f"spec.version: {error}") from None
        versions = sorted(version for version in map(version_of, tags) if version and wanted.admits(version))
        return sorted(versions, key=version_key, reverse=True)[: limits.SOURCE_VERSIONS]

    async def _take(self, client: Client, versions: list[str]) -> None:
        """Published strictly from the highest down: an Operand with no `version` stays on the first that it sees."""
        results = await asyncio.gather(*(self._look(client, version) for version in versions), return_exceptions=True)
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
                self.failures.append((version, error))
                if isinstance(result, _Pulled):
                    self._memory.refused[version] = (result.digest, None), type(error), str(error)

    async def _look(self, client: Client, version: str) -> _Pulled | None:
        """The template to publish for this version, if there is one."""
        digest, held = await client.resolve(tag_of(version)), self._published.digest_of(version)
        edited = held != digest and is_prerelease(version)
        if version in self._published.own:
            failure = await self._verify_published(client, version)
            if failure and not edited:
                raise failure
        if digest is None or digest == held:  # None: deleted since the listing
            return None
        if version in self._published.own and not edited:
            raise VersionConflict(
                f"its tag has moved from {short(held or 'an unknown digest')} to {short(digest)}; "
                "move it back, or push the change as a new version"
            )
        signer = self._memory.signers.get(digest)
        if self._memory.verifier and signer is None:
            signer = self._memory.signers[digest] = await self._memory.verifier.verify(client, digest)
        return _Pulled(await self._admit(client, version, digest), digest, signer)

    async def _verify_published(self, client: Client, version: str) -> VerificationFailed | None:
        """By the digest that it was published from, wherever its tag points now."""
        verifier, digest = self._memory.verifier, self._published.digest_of(version)
        if verifier is None or (self._published.is_verified(version) and not self._memory.verify_again):
            return None
        try:
            if digest is None or not is_digest(digest):
                raise VerificationFailed("its OperandTemplate has lost its digest; delete it to fetch it again")
            await self._published.mark(version, await verifier.verify(client, digest))
        except VerificationFailed as error:
            await self._published.mark(version, None)
            return error
        return None

    async def _admit(self, client: Client, version: str, digest: str) -> TemplateSpec:
        rival = None if version in self._published.own else await self._published.rival(version)
        inputs = digest, rival and (rival[0], hash(rival[1].model_dump_json()))
        refused = self._memory.refused.get(version)
        if refused and refused[0] == inputs:
            raise refused[1](refused[2])
        try:
            spec = await self._pull(client, version, digest)
            if rival and not await asyncio.to_thread(artifact.same_release, spec, rival[1]):
                raise VersionConflict(f"OperandTemplate {rival[0]} holds this version with other content; delete it")
        except Altered as error:
            raise InvalidTemplate(str(error)) from None  # not remembered, since the registry may be repaired
        except (InvalidTemplate, VersionConflict) as error:
            self._memory.refused[version] = inputs, type(error), str(error)
            raise
        return spec

    async def _pull(self, client: Client, version: str, digest: str) -> TemplateSpec:
        try:
            spec = await artifact.pull(client, digest)
        except Altered:
            raise
        except BadContent as error:
            raise InvalidTemplate(str(error)) from None
        # A signature binds a digest, not a repository or a tag: anyone who can push could relabel a signed artifact.
        if (spec.package, spec.version) != (self._spec.package, version):
            raise InvalidTemplate(f"it holds {spec.package} {spec.version}, not {self._spec.package} {version}")
        await self._sandbox.check(spec)
        return spec
