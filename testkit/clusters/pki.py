"""Keys and certificates for a throwaway cluster."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Authority:
    """Writes NAME.crt and NAME.key for itself and for each certificate that it issues."""

    def __init__(self, directory: Path, name: str) -> None:
        self._directory = directory
        self._name = name
        self._key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)  # signs data, certificates
        self._write(name, self._key, [x509.BasicConstraints(ca=True, path_length=None), usage])

    def issue(self, name: str, addresses: Sequence[str] = (), hosts: Sequence[str] = ()) -> None:
        names = [*(x509.IPAddress(ipaddress.ip_address(a)) for a in addresses), *map(x509.DNSName, [name, *hosts])]
        self._write(name, ec.generate_private_key(ec.SECP256R1()), [x509.SubjectAlternativeName(names)])

    def _write(self, name: str, key: ec.EllipticCurvePrivateKey, extensions: list[x509.ExtensionType]) -> None:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={self._name}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + timedelta(days=365),
        )
        identifiers = [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ]
        for extension in [*extensions, *identifiers]:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        pem = serialization.Encoding.PEM
        (self._directory / f"{name}.crt").write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(pem))
        (self._directory / f"{name}.key").write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
        )
