"""cosign's public keys."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from outlast.api.errors import VerificationFailed
from outlast.api.source import key_fingerprint

# Not Ed25519: cosign 3 signs with its pre-hashed variant, which `cryptography` cannot verify.
_Supported = ec.EllipticCurvePublicKey | rsa.RSAPublicKey
_CURVE_HASHES: dict[int, hashes.HashAlgorithm] = {384: hashes.SHA384(), 521: hashes.SHA512()}


@dataclass(frozen=True)
class PublicKey:
    fingerprint: str
    key: _Supported

    def signed(self, message: bytes, signature: bytes) -> bool:
        # With the larger curves, cosign uses SHA-256 in some releases and formats, and the curve's own hash in others.
        own = _CURVE_HASHES.get(self.key.key_size) if isinstance(self.key, ec.EllipticCurvePublicKey) else None
        for algorithm in filter(None, (hashes.SHA256(), own)):
            with suppress(InvalidSignature):
                if isinstance(self.key, ec.EllipticCurvePublicKey):
                    self.key.verify(signature, message, ec.ECDSA(algorithm))
                else:
                    self.key.verify(signature, message, padding.PKCS1v15(), algorithm)
                return True
        return False


def load_keys(pems: Sequence[str]) -> list[PublicKey]:
    keys = []
    for index, pem in enumerate(pems):
        field = f"spec.verify.publicKeys[{index}]"
        if "PRIVATE KEY" in pem:
            raise VerificationFailed(f"{field} is a private key; give cosign.pub, and replace the pair")
        if pem.count("-----BEGIN") > 1:
            raise VerificationFailed(f"{field} holds several keys; give each an entry of its own")
        try:
            key = load_pem_public_key(pem.encode())
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, _Supported):
            raise VerificationFailed(f"{field} is not an ECDSA or RSA public key in PEM, as in cosign.pub")
        keys.append(PublicKey(key_fingerprint(pem), key))
    return keys
