"""Verifying what `cosign sign --key` makes: a `.sig` tag, or a Sigstore bundle that refers to the artifact.

Either holds a signed claim that names a digest. Only that claim counts: anyone who can push may attach any signature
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
_BUNDLE = "application/vnd.dev.sigstore.bundle"
_STATEMENT = "application/vnd.in-toto+json"
_PREDICATE = "https://sigstore.dev/cosign/sign/v1"
_PREDICATE_HINT = "dev.sigstore.bundle.predicateType"
_WRONG_KEY = "its signature is by none of the keys"
_REMEMBERED = 8192


class Verifier:
    """Checks against one set of keys. It remembers what it refused, so that a poll does not download it again."""

    def __init__(self, keys: Sequence[PublicKey]) -> None:
        self._keys = keys
        self._refused: dict[tuple[str, str, int], str] = {}

    async def verify(self, client: Client, digest: str) -> str:
        """The fingerprint of a key that signed this digest. A failed request is never taken for a missing signature."""
        problems: list[str] = []
        async for layer in _signatures(client, digest, problems):
            identity = digest, layer.digest, hash((layer.media_type, layer.size, *layer.annotations.items()))
            if identity in self._refused:
                problems.append(self._refused[identity])
                continue
            try:
                data = await client.blob(layer, limits.REGISTRY_DOCUMENT_BYTES)
                return await asyncio.to_thread(self._check, layer, data, digest)
            except (Altered, NotFound) as error:
                problems.append(f"in its signature, {error}")
            except BadContent as error:
                problems.append(str(error))
                if len(self._refused) < _REMEMBERED:
                    self._refused[identity] = str(error)
        raise VerificationFailed(" and ".join(sorted(set(problems))) or "it is not signed")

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


async def _signatures(client: Client, digest: str, problems: list[str]) -> AsyncIterator[Descriptor]:
    """The layers that may hold a signature. A broken one is noted in `problems`, and hides no other."""

    async def layers(reference: str) -> list[Descriptor]:
        try:
            return content.descriptors(await client.manifest(reference), "layers")
        except NotFound:
            return []
        except BadContent as error:
            problems.append(f"in its signature, {error}")
            return []

    simple = [layer for layer in await layers(f"{digest.replace(':', '-')}.sig") if layer.media_type == _SIMPLE]
    for layer in simple[-limits.SIGNATURES :]:
        yield layer
    try:
        referrers = [referrer for referrer in await client.referrers(digest) if _may_be_bundle(referrer)]
    except BadContent as error:
        problems.append(str(error))
        return
    for referrer in referrers[-limits.SIGNATURES :]:
        for layer in (await layers(referrer.digest))[:1]:
            if layer.media_type.startswith(_BUNDLE):
                yield layer


def _may_be_bundle(referrer: Descriptor) -> bool:
    # In the fallback tag, cosign lists a bundle under the type of its empty config.
    typed = referrer.artifact_type.startswith(_BUNDLE) or referrer.artifact_type in ("", content.EMPTY)
    return typed and referrer.annotations.get(_PREDICATE_HINT, _PREDICATE) == _PREDICATE


def _decoded(text: Any) -> bytes:
    try:
        return base64.b64decode(text, altchars=b"-_")
    except (TypeError, ValueError):
        raise BadContent("its signature is not base64") from None
