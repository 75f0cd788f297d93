"""What a TemplateSource's Secret holds: credentials, a private CA, or both."""

import base64
import ssl

from outlast.api.errors import AuthenticationFailed
from outlast.api.objects import Obj, ref_of
from outlast.registry.credentials import Credentials, read_config, stored_credentials
from outlast.registry.http import trusting
from outlast.registry.repository import Repository

_CONFIG = ".dockerconfigjson"
_CA = "ca.crt"


def read_secret(secret: Obj, repository: Repository) -> tuple[Credentials | None, ssl.SSLContext | None]:
    data = {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}
    if _CONFIG not in data and _CA not in data:
        raise AuthenticationFailed(f"{ref_of(secret)} has neither {_CONFIG} nor {_CA}")
    origin = f"{_CONFIG} of {ref_of(secret)}"
    credentials = stored_credentials(read_config(data.get(_CONFIG, b""), origin), repository, origin)
    try:
        return credentials, trusting(data[_CA]) if _CA in data else None
    except ValueError:
        raise AuthenticationFailed(f"{_CA} of {ref_of(secret)} holds no PEM certificate") from None
