"""Verifying what `cosign sign --key` makes: a `.sig` tag, or a signature or bundle that refers to the artifact.

Each holds a signed claim that names a digest. Only that claim counts: anyone who can push may attach any signature
to any artifact.
"""

import asyncio
import base64
from collections.abc import AsyncIterator, Sequence
from typing import Any

from outlast.api import limits
from outlast.api.errors import NotFound, VerificationFailed
from outlast.api.objects import dig
from outlast.registry import content
from outlast.registry.client import Client
from outlast.registry.content import Altered, BadContent, Descriptor
from outlast.registry.keys import PublicKey

_SIMPLE = "application/vnd.dev.cosign.simplesigning.v1+json"
_SIMPLE_SIGNATURE = "dev.cosignproject.cosign/signature"
_SIMPLE_CLAIM = "cosign container image signature"
_SIMPLE_REFERRER = "application/vnd.dev.cosign.artifact.sig.v1+json"
_BUNDLE = "application/vnd.dev.sigstore.bundle"
_STATEMENT = "application/vnd.in-toto+json"
_PREDICATE = "https://sigstore.dev/cosign/sign/v1"
_PREDICATE_HINT = "dev.sigstore.bundle.predicateType"
_WRONG_KEY = "its signature is by none of the keys"
_REMEMBERED = 8192
_PER_REFERRER = 8  # cosign puts the new signature last, after copies of earlier ones


class Verifier:
    """Checks against one set of keys.

    It remembers by digest what it refused, so that a poll pulls nothing again: registries count each GET of a manifest.
    """

    def __init__(self, keys: Sequence[PublicKey]) -> None:
        self._keys = keys
        self._refused: dict[tuple[str, str], set[str]] = {}  # why, by the artifact and the manifest of its signatures
        self._indexes: dict[str, list[str]] = {}  # the manifests that each fallback index lists

    async def verify(self, client: Client, digest: str) -> str:
        """The fingerprint of a key that signed this digest. A failed request is never taken for a missing signature."""
        problems: set[str] = set()
        async for manifest, at_most in self._manifests(client, digest, problems):
            if (digest, manifest) in self._refused:
                problems |= self._refused[digest, manifest]
            elif signer := await self._try(client, digest, manifest, at_most, problems):
                return signer
        raise VerificationFailed(" and ".join(sorted(problems)) or "it is not signed")

    async def _manifests(self, client: Client, digest: str, problems: set[str]) -> AsyncIterator[tuple[str, int]]:
        """The digest of each manifest that may hold signatures, and how many of its layers to try."""
        tag = digest.replace(":", "-")
        if tagged := await client.resolve(f"{tag}.sig"):
            yield tagged, limits.SIGNATURES
        referrers = _candidates(await client.referrers(digest))
        for referrer in referrers:
            yield referrer, _PER_REFERRER
        # Read even where the API exists: it may be from before the registry had one, or have been copied.
        if index := await client.resolve(tag):
            for referrer in await self._listed_in(client, index, problems):
                if referrer not in referrers:
                    yield referrer, _PER_REFERRER

    async def _listed_in(self, client: Client, index: str, problems: set[str]) -> list[str]:
        if index in self._indexes:
            return self._indexes[index]
        try:
            listed = _candidates(content.descriptors(await client.manifest(index), "manifests"))
        except (BadContent, NotFound) as error:
            problems.add(f"in its list of signatures, {error}")
            return []
        if len(self._indexes) < _REMEMBERED:
            self._indexes[index] = listed
        return listed

    async def _try(self, client: Client, digest: str, manifest: str, at_most: int, problems: set[str]) -> str | None:
        """The signer, if this manifest holds a good signature. A broken one is noted, and hides no other."""
        try:
            layers = content.descriptors(await client.manifest(manifest), "layers")
        except NotFound:  # an index may outlive what it lists
            return None
        except BadContent as error:
            problems.add(f"in its signature, {error}")
            return None
        found, may_heal = set(), False
        for layer in [layer for layer in layers if layer.media_type.startswith((_SIMPLE, _BUNDLE))][-at_most:]:
            try:
                data = await client.blob(layer, limits.REGISTRY_DOCUMENT_BYTES)
                return await asyncio.to_thread(self._check, layer, data, digest)
            except (Altered, NotFound) as error:
                found.add(f"in its signature, {error}")
                may_heal = True
            except BadContent as error:
                found.add(str(error))
        if not may_heal and len(self._refused) < _REMEMBERED:
            self._refused[digest, manifest] = found
        problems |= found
        return None

    def _check(self, layer: Descriptor, data: bytes, digest: str) -> str:
        signer, claimed = self._read_simple(layer, data) if layer.media_type == _SIMPLE else self._read_bundle(data)
        if digest not in claimed:
            other = "".join(f", {content.short(str(claim))}" for claim in claimed[:1])
            raise BadContent(f"its signature was made for another artifact{other}")
        return signer

    def _read_simple(self, layer: Descriptor, payload: bytes) -> tuple[str, list[Any]]:
        keyless = bool(layer.annotations.get("dev.sigstore.cosign/certificate"))
        signer = self._signer(payload, [layer.annotations.get(_SIMPLE_SIGNATURE)], keyless)
        claim = content.document(payload, "its signed claim").get("critical")
        if dig(claim, "type") != _SIMPLE_CLAIM:
            raise BadContent("its signed claim is not cosign's")
        return signer, [dig(claim, "image", "docker-manifest-digest")]

    def _read_bundle(self, data: bytes) -> tuple[str, list[Any]]:
        bundle = content.document(data, "its Sigstore bundle")
        envelope = bundle.get("dsseEnvelope")
        if dig(envelope, "payloadType") != _STATEMENT:
            raise BadContent("its Sigstore bundle holds no in-toto statement")
        payload = _decoded(dig(envelope, "payload"))
        message = b"DSSEv1 %d %s %d %s" % (len(_STATEMENT), _STATEMENT.encode(), len(payload), payload)
        signatures = [entry.get("sig") for entry in content.entries(envelope, "signatures")[:8]]
        signer = self._signer(message, signatures, bool(dig(bundle, "verificationMaterial", "certificate")))
        statement = content.document(payload, "its signed statement")
        # A key that attests a scan or an SBOM has said something about the artifact, not that it may run.
        if statement.get("predicateType") != _PREDICATE:
            raise BadContent("it has an attestation, which is not a signature")
        return signer, [f"sha256:{dig(entry, 'digest', 'sha256')}" for entry in content.entries(statement, "subject")]

    def _signer(self, message: bytes, signatures: list[Any], keyless: bool) -> str:
        for signature in map(_decoded, signatures):
            for key in self._keys:
                if key.signed(message, signature):
                    return key.fingerprint
        raise BadContent(f"{_WRONG_KEY} (keyless signing is not supported)" if keyless else _WRONG_KEY)


def _candidates(referrers: list[Descriptor]) -> list[str]:
    return list(dict.fromkeys(referrer.digest for referrer in referrers if _may_sign(referrer)))[-limits.SIGNATURES :]


def _may_sign(referrer: Descriptor) -> bool:
    # In the fallback tag, cosign lists a bundle under the type of its empty config.
    type = referrer.artifact_type
    typed = type.startswith(_BUNDLE) or type in (_SIMPLE_REFERRER, "", content.EMPTY)
    return typed and referrer.annotations.get(_PREDICATE_HINT, _PREDICATE) == _PREDICATE


def _decoded(text: Any) -> bytes:
    try:
        return base64.b64decode(text, altchars=b"-_")
    except (TypeError, ValueError):
        raise BadContent("its signature is not base64") from None
