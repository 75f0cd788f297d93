"""Certificates that someone else made, for an Operand to adopt."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOST = "hello.example.svc"


def self_signed(*, age: timedelta, left: timedelta) -> dict[str, str]:
    """The data of a Secret. The certificate is for "web" and HOST, has the serial number 1, and is its own CA."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=web")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - age, now + left)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), False)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
    form = serialization.PrivateFormat.PKCS8
    private = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    return {"tls.crt": pem, "ca.crt": pem, "tls.key": private.decode()}
