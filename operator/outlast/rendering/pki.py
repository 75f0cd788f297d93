"""Reading certificates and keys that may come from anywhere: a chart, a tenant's values, or an adopted Secret."""

from contextlib import suppress

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)  # what the library raises for those
BACKDATE = 300  # seconds by which a new certificate begins early, since clocks differ


def certificate(pem: str) -> x509.Certificate | None:
    """The first certificate in a text, or None if any part of it cannot be read."""
    with suppress(*UNREADABLE):
        found = x509.load_pem_x509_certificate(pem.encode())
        _ = found.public_key(), found.extensions, found.subject, found.issuer  # these are parsed at first use
        return found
    return None


def private_key(pem: str) -> PrivateKeyTypes | None:
    with suppress(*UNREADABLE):
        # Validating an RSA key takes up to 0.3 s, and only its public half is used.
        return serialization.load_pem_private_key(pem.encode(), None, unsafe_skip_rsa_key_validation=True)
    return None


def has_signed(issuer: x509.Certificate, subject: x509.Certificate) -> bool:
    with suppress(InvalidSignature, *UNREADABLE):
        subject.verify_directly_issued_by(issuer)
        return True
    return False


def alternative_names(of: x509.Certificate) -> list[x509.GeneralName]:
    return [name for e in of.extensions if isinstance(e.value, x509.SubjectAlternativeName) for name in e.value]


def start(of: x509.Certificate) -> float:
    return of.not_valid_before_utc.timestamp()


def expiry(of: x509.Certificate) -> float:
    return of.not_valid_after_utc.timestamp()


def renewal_time(of: x509.Certificate) -> float:
    """When a certificate has had two thirds of its life."""
    return (start(of) + 2 * expiry(of)) / 3
