"""Getting a token from a kubeconfig's `auth-provider`, the forerunner of exec plugins."""

import base64
import math
import os
import shutil
import tempfile
import time

import aiohttp
import orjson

from outlast.kube.access import kubeconfig, tls
from outlast.kube.errors import NoCredentials
from outlast.manifests.files import dump

_MARGIN = 10


async def token(provider: kubeconfig.AuthProvider, user: str, file: str | None) -> tuple[str, float]:
    """The token, and when to ask again. `file` is the kubeconfig that holds this user."""
    if provider.name == "oidc":
        return await _id_token(provider.config, user, file)
    if provider.name == "gcp":
        return await _from_gcloud(provider.config), math.inf
    raise NoCredentials(f'kubectl has dropped the auth-provider "{provider.name}"; use an exec plugin')


async def _from_gcloud(config: dict[str, str]) -> str:
    from kubernetes.aio.config.google_auth import google_auth_credentials

    try:
        return str((await google_auth_credentials(config)).token) if "cmd-path" in config else config["access-token"]
    except (OSError, KeyError, TypeError, ValueError):
        raise NoCredentials('the auth-provider "gcp" gave no token; use the plugin gke-gcloud-auth-plugin') from None


async def _id_token(config: dict[str, str], user: str, file: str | None) -> tuple[str, float]:
    """Refresh the token if it has expired. The new ones are saved, since the old refresh token may be spent."""
    token = config.get("id-token", "")
    if _expiry(token) < time.time():
        fresh = await _refresh(config)
        if file:
            _save(fresh, user, file)
        token = fresh["id-token"]
    return token, _expiry(token)


def _expiry(token: str) -> float:
    try:
        return float(orjson.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"]) - _MARGIN
    except (ValueError, LookupError, TypeError):
        return 0


async def _refresh(config: dict[str, str]) -> dict[str, str]:
    # Imported here because it takes 20 MiB, which a pod need not pay.
    from kubernetes.aio.config import ConfigException
    from kubernetes.aio.config.openid import OpenIDRequestor

    for needed in ("refresh-token", "idp-issuer-url", "client-id"):
        if not config.get(needed):
            raise NoCredentials(f"the kubeconfig's ID token has expired, and it has no {needed}; log in again")
    issuer, name = config["idp-issuer-url"], "idp-certificate-authority"
    try:
        authorities = kubeconfig.contents(config.get(name, ""), base64.b64decode(config.get(f"{name}-data", "")), name)
        # Given no context, the library would not check the issuer's certificate at all.
        client = OpenIDRequestor(config["client-id"], config.get("client-secret", ""), issuer, tls.context(authorities))
        answer = await client.refresh_token(config["refresh-token"])
        return {"id-token": answer["id_token"], "refresh-token": answer.get("refresh_token") or config["refresh-token"]}
    except (ConfigException, KeyError, TypeError, ValueError, aiohttp.ClientError, TimeoutError) as error:
        raise NoCredentials(f"{issuer} gave no new ID token ({error}); log in again") from None


def _save(tokens: dict[str, str], user: str, file: str) -> None:
    document, file = kubeconfig.read(file), os.path.realpath(file)
    for entry in document["users"]:
        if entry["name"] == user:
            entry["user"]["auth-provider"]["config"] |= tokens
    try:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=os.path.dirname(file), delete=False) as new:
            new.write(dump(document))
        shutil.copymode(file, new.name)
        os.replace(new.name, file)
    except OSError as error:
        raise NoCredentials(f"cannot save the new ID token in {file}: {error.strerror}") from None
