"""What a TemplateSource's Secret holds: credentials, a private CA, or both."""

import base64
import ssl
from functools import partial

from yarl import URL

from outlast.api.errors import AuthenticationFailed
from outlast.api.objects import Obj, ref_of
from outlast.registry.charts.repository import Access
from outlast.registry.credentials import Credentials, read_config, stored_credentials
from outlast.registry.http import trusting
from outlast.registry.repository import Repository

_CONFIG = ".dockerconfigjson"
_CA = "ca.crt"


def read_secret(secret: Obj, repository: Repository) -> tuple[Credentials | None, ssl.SSLContext | None]:
    data = _data(secret)
    credentials = _basic(secret) or _from_config(secret, repository)
    try:
        return credentials, trusting(data[_CA]) if _CA in data else None
    except ValueError:
        raise AuthenticationFailed(f"{_CA} of {ref_of(secret)} holds no PEM certificate") from None


def read_repository_secret(secret: Obj, url: URL) -> Access:
    """Read a chart repository's Secret. A registry that its index points to gets only its own Docker login."""
    place = Repository((url.host_port_subcomponent or "").lower(), url.path.strip("/"))
    return Access(*read_secret(secret, place), registry_login=partial(_from_config, secret))


def _data(secret: Obj) -> dict[str, bytes]:
    data = {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}
    if not data.keys() & {_CONFIG, _CA, "username", "password"}:
        raise AuthenticationFailed(f"{ref_of(secret)} has neither {_CONFIG} nor {_CA}, and no username and password")
    return data


def _basic(secret: Obj) -> Credentials | None:
    """The keys of a Secret of type kubernetes.io/basic-auth. A line break at the end comes from --from-file."""
    data = _data(secret)
    found = [data[key].decode(errors="replace").rstrip("\r\n") for key in ("username", "password") if key in data]
    if len(found) == 1:
        raise AuthenticationFailed(f"{ref_of(secret)} needs both username and password")
    return Credentials(*found) if found else None


def _from_config(secret: Obj, repository: Repository) -> Credentials | None:
    origin = f"{_CONFIG} of {ref_of(secret)}"
    return stored_credentials(read_config(_data(secret).get(_CONFIG, b""), origin), repository, origin)
