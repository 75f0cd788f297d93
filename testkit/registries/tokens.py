"""A stand-in for a token service. Its tokens are real: docker-registry checks their signature and scope."""

import base64
import json
import secrets
import time
from pathlib import Path
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from testkit.registries.front import Answer, Asked, json_answer
from testkit.registries.servers import PASSWORD, USER

REFRESH_TOKEN = "a-refresh-token"


def grant(directory: Path, asked: Asked) -> Answer:
    """Anyone may pull from public/; all else needs the user's password or refresh token."""
    form = dict(parse_qsl(asked.body.decode())) or asked.query
    login = asked.headers.get("Authorization") or form.get("refresh_token")
    if login not in (None, REFRESH_TOKEN, f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"):
        return Answer(401)
    kind, name, wanted = form["scope"].split(":")
    actions = wanted.split(",") if login else ["pull"] if name.startswith("public/") else []
    now = int(time.time())
    claims = {"iss": "tests", "aud": form["service"], "nbf": now - 60, "exp": now + 300, "jti": secrets.token_hex(8)}
    token = _signed(directory, {**claims, "access": [{"type": kind, "name": name, "actions": actions}]})
    return json_answer({"access_token" if asked.method == "POST" else "token": token})


def _signed(directory: Path, claims: dict[str, object]) -> str:
    def encoded(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    certificate = "".join((directory / "token.crt").read_text().splitlines()[1:-1])
    header = {"typ": "JWT", "alg": "ES256", "x5c": [certificate]}
    message = ".".join(encoded(json.dumps(part).encode()) for part in (header, claims))
    key = serialization.load_pem_private_key((directory / "token.key").read_bytes(), None)
    r, s = utils.decode_dss_signature(key.sign(message.encode(), ec.ECDSA(hashes.SHA256())))
    return f"{message}.{encoded(r.to_bytes(32) + s.to_bytes(32))}"
