"""Choosing the cluster, the user and the namespace from flags, kubeconfigs or the pod. It is done once in a command."""

import math
import os
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from yarl import URL

from outlast.api.errors import OutlastError
from outlast.kube.access import tls

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_TOKEN_FILE_SECONDS = 60


@dataclass(frozen=True)
class Choice:
    """What kubectl's connection flags said."""

    kubeconfig: str | None = None
    context: str | None = None
    cluster: str | None = None
    user: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    as_uid: str | None = None


@dataclass(frozen=True)
class Credential:
    tls: ssl.SSLContext | bool
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    expires: float = math.inf


@dataclass(frozen=True)
class Target(ABC):
    server: str
    namespace: str
    proxy: URL | None = field(repr=False)
    impersonation: tuple[tuple[str, str], ...]  # headers

    @abstractmethod
    async def credential(self, *, renewing: bool) -> Credential:
        """Get the user's credential for this cluster. Raises OutlastError."""


@dataclass(frozen=True)
class _Pod(Target):
    async def credential(self, *, renewing: bool) -> Credential:
        token, expires = current_token(str(SERVICE_ACCOUNT / "token"))
        try:
            authorities = (SERVICE_ACCOUNT / "ca.crt").read_bytes()
        except OSError as error:
            raise OutlastError(f"cannot read {error.filename}: {error.strerror}") from None
        context = tls.context(authorities, b"", b"", "", False)
        return Credential(context, (("Authorization", bearer(token)), *self.impersonation), expires)


def choose(choice: Choice) -> Target:
    files = _files(choice.kubeconfig)
    if in_a_pod() and not (any(map(os.path.exists, files)) or choice.context or choice.cluster or choice.user):
        return of_pod(choice)
    from outlast.kube.access.configured import from_files  # the releaser does without its pydantic and YAML

    return from_files(choice, files)


def _files(given: str | None) -> tuple[str, ...]:
    if given:
        paths = [given] if os.path.exists(given) else [os.path.expanduser(part) for part in given.split(os.pathsep)]
        if not all(map(os.path.exists, paths)):
            raise OutlastError(f"no kubeconfig at {given}")
    else:
        paths = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    return tuple(os.path.abspath(os.path.expanduser(path)) for path in paths if path)


def impersonation(
    name: str | None, uid: str | None, groups: Iterable[str], extra: Iterable[tuple[str, str]] = ()
) -> tuple[tuple[str, str], ...]:
    """The headers that ask the API server to treat a call as another user's."""
    headers = [
        *([("Impersonate-Uid", uid)] if uid else []),
        *(("Impersonate-Group", group) for group in groups),
        *((f"Impersonate-Extra-{key}", value) for key, value in extra),
    ]
    if headers and not name:
        raise OutlastError("impersonating a group, a UID or extra fields also needs a user; give --as")
    if not all(value.isprintable() for value in (name or "", *(value for _, value in headers))):
        raise OutlastError("a name to impersonate holds a control character")
    return (("Impersonate-User", name), *headers) if name else ()


def bearer(token: str) -> str:
    if not token.strip().isprintable():
        raise OutlastError("the token holds a line break or another control character")
    return f"Bearer {token.strip()}"


def current_token(file: str, fixed: str = "") -> tuple[str, float]:
    """The token, and when to ask again. The file outranks the fixed one whenever it can be read."""
    if not file:
        return fixed, math.inf
    try:
        token, problem = Path(file).read_text("utf-8-sig", "replace").strip(), "it is empty"
    except OSError as error:
        token, problem = "", error.strerror or ""
    if not token and not fixed:
        raise OutlastError(f"cannot read the tokenFile {file}: {problem}")
    return token or fixed, time.time() + _TOKEN_FILE_SECONDS


def in_a_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT"))


def namespace_of_pod() -> str:
    if not os.path.exists(SERVICE_ACCOUNT / "token"):
        return "default"
    path = SERVICE_ACCOUNT / "namespace"
    return os.environ.get("POD_NAMESPACE") or (path.exists() and path.read_text().strip()) or "default"


def of_pod(choice: Choice, namespace: str = "") -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    if not os.path.exists(SERVICE_ACCOUNT / "token"):
        raise OutlastError(f"no kubeconfig names a cluster, and this pod has no token in {SERVICE_ACCOUNT}")
    return _Pod(
        server=server,
        namespace=namespace or namespace_of_pod(),
        proxy=None,  # a proxy that is set for registries must not cut the operator off from its own cluster
        impersonation=impersonation(choice.as_user, choice.as_uid, choice.as_groups),
    )
