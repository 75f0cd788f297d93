"""Renewing the certificates that a chart made, with no render, so that they verify at every moment.

A Secret and the webhook configuration that trusts it are never updated at once, and a chart throws its CA's key away.
So a new CA first joins the old one wherever that stands. Once that has spread, the certificates and keys change. Last,
the old CA goes.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from outlast.api.objects import Obj
from outlast.rendering.certificates import SPREAD_SECONDS
from outlast.rendering.helm import pems
from outlast.rendering.helm.families import Family, families
from outlast.rendering.pki import BACKDATE, expiry, has_signed, start
from outlast.rendering.pki import certificate as parsed
from outlast.rendering.request import Memory

Step = tuple[float, dict[str, list[str]]]  # a time, and the blocks to swap then
Signer = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey

_DAY = 86400


@dataclass(frozen=True)
class Renewed:
    objects: list[Obj] = field(repr=False)
    memory: Memory = field(repr=False)
    steps: list[Step] = field(repr=False)  # those still to come, earliest first
    keys: list[str] = field(repr=False)  # the private keys that were put in


def due_times(memory: Memory, steps: Sequence[Step]) -> tuple[float | None, list[float]]:
    """When `renew` next has something to do, and when each family is due that only a new render can renew."""
    waiting = _waiting(memory, steps)
    times = [*(at for at, _ in steps), *(family.due for family in waiting if family.has_root)]
    return min(times, default=None), sorted(family.due for family in waiting if not family.has_root)


def periods(memory: Memory, steps: Sequence[Step]) -> Iterator[tuple[float, float]]:
    """From when until when each certificate is valid. A CA that has been replaced, and only has to go, is left out."""
    next_swaps = {fingerprint: new for _, swaps in reversed(steps) for fingerprint, new in swaps.items()}
    for block in set(_blocks(memory)):
        if next_swaps.get(pems.fingerprint(block)) != [] and (found := parsed(block)):
            yield start(found), expiry(found)


def renew(objects: list[Obj], memory: Memory, steps: Sequence[Step], now: float) -> Renewed:
    """Plan the renewal of each family that is due, and take the steps whose time has come. Changes no argument."""
    due = [family for family in _waiting(memory, steps) if family.has_root and family.due <= now]
    left = sorted([*steps, *(step for family in due for step in _steps(family, now))], key=lambda step: step[0])
    keys: list[str] = []
    while left and left[0][0] <= now:
        _, swaps = left.pop(0)
        objects, memory = pems.swapped(objects, swaps), pems.swapped(memory, swaps)
        keys += (block for new in swaps.values() for block in new if "PRIVATE KEY" in block)
    return Renewed(objects, memory, left, keys)


def _waiting(memory: Memory, steps: Sequence[Step]) -> list[Family]:
    """The families whose renewal is not under way."""
    busy = {fingerprint for _, swaps in steps for fingerprint in swaps}
    found = families(_blocks(memory))
    return [family for family in found if busy.isdisjoint(map(pems.fingerprint, family.certificates))]


def _blocks(memory: Memory) -> Iterator[str]:
    return pems.blocks([text for group in memory.values() for text, _, _ in group])


def _steps(family: Family, now: float) -> Iterator[Step]:
    successors = _successors(family, now)
    old = next(iter(family.certificates))
    new = successors[old]
    swaps = {pems.fingerprint(before): [after] for before, after in successors.items()}
    left = min(map(expiry, family.certificates.values())) - now
    if left <= 0:  # nothing verifies now, so there is nothing to protect
        yield now, swaps
        return
    wait = min(SPREAD_SECONDS, left / 2)
    yield now, {pems.fingerprint(old): [old, new]}
    # The first certificate of a text is the one that its key must match.
    yield now + wait, swaps | {pems.fingerprint(new): [old]}
    yield now + max(min(_DAY / 2, left), 2 * wait), {pems.fingerprint(old): []}


def _successors(family: Family, now: float) -> dict[str, str]:
    """For each certificate and key one like it: the same names, uses, lifetime and type of key."""
    found: dict[str, str] = {}
    signers: list[tuple[x509.Certificate, Signer]] = []
    for pem, certificate in family.certificates.items():
        key, held = _key_like(certificate), family.key_of(certificate)
        # A key that came from the values stays as it is.
        public = key.public_key() if held or _signs(certificate, family) else certificate.public_key()
        signers.append((certificate, key))
        signer = next(each for issuer, each in signers if has_signed(issuer, certificate))
        builder = x509.CertificateBuilder(
            issuer_name=certificate.issuer,
            subject_name=certificate.subject,
            public_key=public,
            serial_number=x509.random_serial_number(),
            not_valid_before=_time(now - BACKDATE),
            not_valid_after=_time(now - BACKDATE + max(expiry(certificate) - start(certificate), _DAY)),
        )
        identifiers: Sequence[x509.ExtensionType] = (
            x509.SubjectKeyIdentifier.from_public_key(public),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        )
        for identifier in identifiers:  # the old CA and the new have one name, and only these tell them apart
            builder = builder.add_extension(identifier, critical=False)
        for extension in certificate.extensions:
            if not isinstance(extension.value, x509.SubjectKeyIdentifier | x509.AuthorityKeyIdentifier):
                builder = builder.add_extension(extension.value, extension.critical)
        signed = builder.sign(signer, None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256())
        found[pem] = signed.public_bytes(serialization.Encoding.PEM).decode()
        if held:
            forms = serialization.PrivateFormat
            form = forms.PKCS8 if "BEGIN PRIVATE KEY" in held else forms.TraditionalOpenSSL
            found[held] = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()
    return found


def _signs(certificate: x509.Certificate, family: Family) -> bool:
    return any(has_signed(certificate, each) for each in family.certificates.values())


def _key_like(certificate: x509.Certificate) -> Signer:
    public = certificate.public_key()
    if isinstance(public, ec.EllipticCurvePublicKey):
        return ec.generate_private_key(public.curve)
    if isinstance(public, ed25519.Ed25519PublicKey):
        return ed25519.Ed25519PrivateKey.generate()
    return rsa.generate_private_key(65537, max(public.key_size, 2048) if isinstance(public, rsa.RSAPublicKey) else 2048)


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(math.floor(seconds), UTC)
