"""Getting a user's credential, and renewing it. The cluster is never chosen again."""

import asyncio
import base64
import math
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path

from yarl import URL

from outlast.api.errors import OutlastError
from outlast.kube.access import plugin, providers, proxies, tls
from outlast.kube.access.kubeconfig import User, contents
from outlast.kube.access.target import Target
from outlast.kube.errors import NoCredentials

_TOKEN_FILE_SECONDS = 60
_BETWEEN_RENEWALS = 1


@dataclass(frozen=True)
class Credential:
    tls: ssl.SSLContext | bool
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    expires: float = math.inf


class Login:
    """One user at one cluster. Calls that need a new credential all wait for the same renewal."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._credential: Credential | None = None
        self._renewal: asyncio.Task[Credential] | None = None
        self._renewed = -math.inf

    async def credential(self, refused: Credential | None = None) -> Credential:
        """The one to send now. Pass the one that the server has just answered with 401, if any."""
        held = self._credential
        if held is None:
            self._credential = await _obtain(self.target, self.target.user)
            return self._credential
        if self._renewal is None or self._renewal.done():
            retry = held is refused and time.monotonic() - self._renewed > _BETWEEN_RENEWALS
            if not retry and time.time() < held.expires:
                return held
            self._renewal = asyncio.create_task(self._renew())
            self._renewal.add_done_callback(lambda task: task.cancelled() or task.exception())  # all may have left
        return await asyncio.shield(self._renewal)  # one caller's deadline must not stop it for the others

    async def _renew(self) -> Credential:
        config = self.target.reread()
        try:
            user = config.users[self.target.user_name] if config else self.target.user
            self._credential = await _obtain(self.target, user)
        except OutlastError as error:
            raise NoCredentials(str(error)) from None
        finally:
            self._renewed = time.monotonic()
        return self._credential


async def _obtain(target: Target, user: User) -> Credential:
    server = URL(target.server)
    if server.scheme != "https" and (target.proxy or not proxies.is_loopback(server)):
        return Credential(True, target.impersonation)  # no secret crosses a network in the clear
    cluster = target.cluster
    authorities = contents(cluster.certificate_authority, cluster.certificate_authority_data, "certificate-authority")
    certificate = contents(user.client_certificate, user.client_certificate_data, "client-certificate")
    key = contents(user.client_key, user.client_key_data, "client-key") if certificate else b""
    token, expires = _token(user)
    basic = f"{user.username}:{user.password}" if user.username else ""
    if user.exec and not (token or basic or certificate):
        granted = await plugin.run(user.exec, cluster, authorities)
        token, expires = granted.token or "", granted.expires.timestamp() if granted.expires else math.inf
        certificate, key = (granted.certificate or "").encode(), (granted.key or "").encode()
    elif user.auth_provider and not (token or basic):
        config = target.reread()
        file = config.file_of_user[target.user_name] if config else None
        token, expires = await providers.token(user.auth_provider, target.user_name, file)
    if not token.strip().isprintable():
        raise OutlastError("the token holds a line break or another control character")
    proof = f"Bearer {token.strip()}" if token else basic and f"Basic {base64.b64encode(basic.encode()).decode()}"
    context = tls.context(authorities, certificate, key, cluster.tls_server_name, cluster.insecure_skip_tls_verify)
    return Credential(context, (*([("Authorization", proof)] if proof else []), *target.impersonation), expires)


def _token(user: User) -> tuple[str, float]:
    """`tokenFile` outranks `token` whenever it can be read, and is read again every minute."""
    if not user.token_file:
        return user.token, math.inf
    try:
        token, problem = Path(user.token_file).read_text("utf-8-sig", "replace").strip(), "it is empty"
    except OSError as error:
        token, problem = "", error.strerror or ""
    if not token and not user.token:
        raise OutlastError(f"cannot read the tokenFile {user.token_file}: {problem}")
    return token or user.token, time.time() + _TOKEN_FILE_SECONDS
