"""The TLS settings for an API server."""

import functools
import ssl
import tempfile
from pathlib import Path
from typing import Any

from outlast.api.errors import OutlastError


class _Context(ssl.SSLContext):
    """Carries `tls-server-name` itself, so that it also holds through a proxy and for kopf's requests."""

    server_name = ""

    def wrap_bio(
        self, incoming: Any, outgoing: Any, server_side: bool = False, server_hostname: Any = None, session: Any = None
    ) -> ssl.SSLObject:
        return super().wrap_bio(incoming, outgoing, server_side, self.server_name or server_hostname, session)


@functools.lru_cache(maxsize=2)  # connections are pooled by context, so a new token should keep the old one
def context(
    authorities: bytes, certificate: bytes = b"", key: bytes = b"", server_name: str = "", insecure: bool = False
) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 it refuses CAs that lack key identifiers, as older clusters' do.
    tls = _Context(ssl.PROTOCOL_TLS_CLIENT)
    tls.server_name = server_name
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate in the bundle is trusted as it is
    if insecure:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif not authorities:
        tls.load_default_certs()
    else:
        try:
            tls.load_verify_locations(cadata=authorities.decode("ascii", "ignore"))  # PEM is ASCII; comments may not be
        except (ssl.SSLError, ValueError):
            raise OutlastError("the certificate-authority holds no PEM certificate") from None
    if certificate:
        with tempfile.TemporaryDirectory() as private:  # ssl reads a key only from a file
            (pair := Path(private, "pair.pem")).write_bytes(certificate + b"\n" + key)
            try:
                tls.load_cert_chain(pair, password="")
            except ssl.SSLError:
                raise OutlastError("the client certificate and key are not a matching, unencrypted PEM pair") from None
    return tls
