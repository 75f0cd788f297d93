"""Issuing and renewing a serving certificate, so that it verifies against the CA bundle at every moment.

A Secret and a webhook configuration are never updated at once. So the CA's key is kept, and whatever it signs verifies
against the old bundle and the new. Where that key is unknown (the certificate was adopted, or the record lost), a new
CA first joins the bundle, and signs only once the bundle has had time to spread.
"""

import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from outlast.rendering.pki import (
    BACKDATE,
    UNREADABLE,
    alternative_names,
    expiry,
    has_signed,
    private_key,
    renewal_time,
    start,
)

_DAY = 86400
LIFETIME = 365 * _DAY
CA_LIFETIME = 10 * LIFETIME
SPREAD_SECONDS = 600
_NEVER_AGAIN = 1e18


class Certificate(NamedTuple):
    """A certificate with its key and its CA, in PEM. A part that is unknown is empty."""

    crt: str = ""
    key: str = ""
    ca: str = ""
    cakey: str = ""


def ensure(held: Certificate, names: Sequence[str], now: float) -> Certificate:
    """Return the certificate that is held if it fits these names and is not due for renewal, or else a new one."""
    wanted = [_general_name(name) for name in names]
    if not (chain := _load(held.crt)) or not _is_key_of(held.key, chain[0]):
        return _issue(held, wanted, now)
    if not _load(held.ca) or held.ca.strip() == held.crt.strip():
        # Go trusts a certificate that is itself in the bundle. The comment lets `refresh` tell the two texts apart.
        held = held._replace(ca=f"# the serving certificate\n{held.crt}")
    return renew(held, now) if set(wanted) <= set(alternative_names(chain[0])) else _issue(held, wanted, now)


@lru_cache(maxsize=1024)
def due(held: Certificate) -> float:
    if not (chain := _load(held.crt)):
        return _NEVER_AGAIN  # there are no names to renew it for; the next render replaces it
    authority = _authority(held)
    if authority is not None and not has_signed(authority, chain[0]):
        joined = start(authority) + BACKDATE
        return min(joined + SPREAD_SECONDS, (joined + expiry(chain[0])) / 2)
    return min(map(renewal_time, _in_use(held)))


@lru_cache(maxsize=1024)
def periods(held: Certificate) -> tuple[tuple[float, float], ...]:
    """From when until when the certificate is valid, and the CA that signed it."""
    return tuple((start(each), expiry(each)) for each in _in_use(held))


def _in_use(held: Certificate) -> list[x509.Certificate]:
    """The certificate and its issuer. Any other member of the bundle is a CA on its way in or out."""
    if not (chain := _load(held.crt)):
        return []
    return [chain[0], *[ca for ca in _load(held.ca) if has_signed(ca, chain[0])][:1]]


def renew(held: Certificate, now: float) -> Certificate:
    if now < due(held):
        return held
    leaf = _load(held.crt)[0]
    if _authority(held) is None and now < expiry(leaf):
        return _with_new_authority(held, now)
    return _issue(held, alternative_names(leaf), now)


def _issue(held: Certificate, names: list[x509.GeneralName], now: float) -> Certificate:
    authority = _authority(held)
    if authority is None:
        held = _with_new_authority(held, now)
    elif renewal_time(authority) < now + LIFETIME:
        held = held._replace(ca=_self_signed(_signer(held), authority.subject, now))
    signer, key = _signer(held), ec.generate_private_key(ec.SECP256R1())
    leaf = (
        _builder(key, _subject("outlast serving certificate"), _load(held.ca)[0].subject, now, LIFETIME)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_usage(authority=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]), False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    return held._replace(crt=_pem(leaf), key=_key_pem(key))


def _with_new_authority(held: Certificate, now: float) -> Certificate:
    key = ec.generate_private_key(ec.SECP256R1())
    old = "".join(_pem(ca) for ca in _load(held.ca) or _load(held.crt)[:1] if expiry(ca) > now)
    subject = _subject(f"outlast CA {x509.random_serial_number() % 2**32:08x}")
    return held._replace(ca=_self_signed(key, subject, now) + old, cakey=_key_pem(key))


def _self_signed(key: ec.EllipticCurvePrivateKey, subject: x509.Name, now: float) -> str:
    return _pem(
        _builder(key, subject, subject, now, CA_LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_usage(authority=True), critical=True)
        .sign(key, hashes.SHA256())
    )


def _builder(
    key: ec.EllipticCurvePrivateKey, subject: x509.Name, issuer: x509.Name, now: float, lifetime: int
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.fromtimestamp(now - BACKDATE, UTC))
        .not_valid_after(datetime.fromtimestamp(now + lifetime, UTC))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _usage(*, authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(True, False, False, False, False, authority, authority, False, False)


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _load(pem: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem.encode())
    except UNREADABLE:
        return []


def _authority(held: Certificate) -> x509.Certificate | None:
    """The CA that we can sign as. It comes first in its bundle."""
    return next((ca for ca in _load(held.ca)[:1] if _is_key_of(held.cakey, ca)), None)


def _signer(held: Certificate) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(held.cakey.encode(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key


def _is_key_of(pem: str, certificate: x509.Certificate) -> bool:
    with suppress(*UNREADABLE):
        return (key := private_key(pem)) is not None and key.public_key() == certificate.public_key()
    return False


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _key_pem(key: ec.EllipticCurvePrivateKey) -> str:
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()
