"""Families: a CA, the certificates that it signed, and their keys. A family is kept or replaced as one."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from outlast.rendering.pki import alternative_names, certificate, has_signed, private_key, renewal_time


@dataclass
class Family:
    """A CA and what it signed, with their keys. Each member is filed under its text in PEM."""

    certificates: dict[str, x509.Certificate] = field(default_factory=dict)  # each after its issuer
    keys: dict[str, PrivateKeyTypes] = field(default_factory=dict, repr=False)

    @property
    def top(self) -> x509.Certificate:
        return next(iter(self.certificates.values()))

    @property
    def has_root(self) -> bool:
        """Whether its top certificate signed itself. If not, the issuer came from the values, or was thrown away."""
        return has_signed(self.top, self.top)

    @property
    def due(self) -> float:
        """When the first of its certificates has had two thirds of its life."""
        return min(map(renewal_time, self.certificates.values()))

    def key_of(self, certificate: x509.Certificate) -> str | None:
        return next((pem for pem, key in self.keys.items() if key.public_key() == certificate.public_key()), None)


def families(blocks: Iterable[str]) -> list[Family]:
    """Sort PEM blocks into families. A key with no certificate, or a block that cannot be read, is in none."""
    distinct = list(dict.fromkeys(blocks))
    left = {pem: found for pem in distinct if (found := certificate(pem))}
    keys = {pem: key for pem in distinct if pem not in left and (key := private_key(pem))}
    tops = [pem for pem, one in left.items() if not any(o != one and has_signed(o, one) for o in left.values())]
    found_families = []
    for top in tops:
        members = [(top, left.pop(top))]
        for _, issuer in members:  # which grows
            members += [(pem, left.pop(pem)) for pem in list(left) if pem not in tops and has_signed(issuer, left[pem])]
        public = [each.public_key() for _, each in members]
        found_families.append(Family(dict(members), {p: key for p, key in keys.items() if key.public_key() in public}))
    return found_families


def names(of: x509.Certificate) -> tuple[x509.Name, set[x509.GeneralName]]:
    """Whom a certificate is for, which a chart takes from its values."""
    return of.subject, set(alternative_names(of))
