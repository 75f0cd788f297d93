"""Answering a registry's challenge: basic auth, or a bearer token from the service that it names."""

import asyncio
import re
from collections.abc import Mapping
from urllib.parse import urlencode

import orjson
from yarl import URL

from outlast.api import limits
from outlast.api.errors import AuthenticationFailed, Unreachable
from outlast.api.objects import dig
from outlast.registry.credentials import Credentials
from outlast.registry.http import Http, Reply, follow, same_origin
from outlast.registry.repository import Repository

_PARAMETER = re.compile(r'([A-Za-z_]{1,32}) ?= ?(?:"([^"]*)"|([^\s,]*))')


class Session:
    """Requests to one repository. Credentials are sent only once the registry itself has asked for them."""

    def __init__(self, http: Http, repository: Repository, credentials: Credentials | None, actions: str) -> None:
        self._http = http
        self._repository = repository
        self._credentials = credentials
        self._scope = f"repository:{repository.name}:{actions}"
        self._origin = URL(repository.api)
        self._authorization = ""
        self._logging_in = asyncio.Lock()

    async def send(self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, limit: int) -> Reply:
        async def attempt(authorization: str) -> Reply:
            ours = {"Authorization": authorization} if authorization and same_origin(url, self._origin) else {}
            return await self._http.send(method, url, {**headers, **ours}, body, limit)

        refused = self._authorization
        reply = await attempt(refused)
        # A challenge from where we were redirected is not the registry's, and could name any token service.
        if reply.status != 401 or not same_origin(reply.url, self._origin):
            return reply
        async with self._logging_in:
            if self._authorization == refused:
                self._authorization = await self._answer(reply.challenges)
        return await attempt(self._authorization)

    def refusal(self, detail: str = "") -> AuthenticationFailed:
        if self._credentials is None:
            return AuthenticationFailed(
                f"{self._repository} needs credentials, and none are given for {self._repository.host}{detail}"
            )
        return AuthenticationFailed(f"{self._repository} refused the credentials{detail}")

    def redact(self, text: str) -> str:
        """Hide our credentials in a message, since some servers quote the request in their errors."""
        given = self._credentials or Credentials()
        for secret in (self._authorization.partition(" ")[2], given.password, given.identity_token):
            text = text.replace(secret, "***") if secret else text
        return text

    async def _answer(self, challenges: list[str]) -> str:
        offered = {challenge.partition(" ")[0].lower(): challenge for challenge in challenges}
        if self._credentials and self._credentials.registry_token:
            return f"Bearer {self._credentials.registry_token}"
        if "bearer" in offered:
            found = _PARAMETER.findall(offered["bearer"])
            return f"Bearer {await self._token({name.lower(): quoted or bare for name, quoted, bare in found})}"
        if "basic" in offered and self._credentials:
            return f"Basic {self._credentials.basic}"
        raise self.refusal()

    async def _token(self, challenge: dict[str, str]) -> str:
        if not challenge.get("realm"):
            raise AuthenticationFailed(f"{self._repository.host} asks for a token, but names no service for it")
        realm = follow(self._origin, challenge["realm"])
        query = {"service": challenge.get("service", ""), "scope": self._scope}
        limit = limits.REGISTRY_DOCUMENT_BYTES
        if self._credentials and self._credentials.identity_token:
            grant = {"grant_type": "refresh_token", "refresh_token": self._credentials.identity_token}
            form = urlencode({**query, **grant, "client_id": "outlast"}).encode()
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            reply = await self._http.send("POST", realm, headers, form, limit)
        else:
            headers = {"Authorization": f"Basic {self._credentials.basic}"} if self._credentials else {}
            reply = await self._http.send("GET", realm.update_query(query), headers, None, limit)
        if reply.status in (400, 401, 403):
            raise self.refusal(f" (HTTP {reply.status} from its token service)")
        try:
            answer = orjson.loads(reply.body) if reply.status == 200 else None
        except orjson.JSONDecodeError:
            answer = None
        token = dig(answer, "token") or dig(answer, "access_token")
        if not isinstance(token, str):
            raise Unreachable(f"the token service of {self._repository.host} gave no token (HTTP {reply.status})")
        return token
