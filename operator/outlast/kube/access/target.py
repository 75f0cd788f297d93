"""Choosing the cluster, the user and the namespace from flags, kubeconfigs or the pod. It is done once in a command."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from outlast.api.errors import OutlastError
from outlast.kube.access import proxies
from outlast.kube.access.kubeconfig import Cluster, Context, Kubeconfig, User, merged

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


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
class Target:
    server: str
    namespace: str
    proxy: URL | None = field(repr=False)
    impersonation: tuple[tuple[str, str], ...]  # headers
    cluster: Cluster = field(repr=False)
    user: User = field(repr=False)
    files: tuple[str, ...] = ()
    cluster_name: str = ""
    user_name: str = ""

    def reread(self) -> Kubeconfig | None:
        """The files as they are now, for a newer credential, unless they no longer have this user and this cluster."""
        try:
            config = merged(self.files)
        except OutlastError:  # it may be half written
            return None
        cluster = config.clusters.get(self.cluster_name)
        return config if cluster and cluster.server == self.cluster.server and self.user_name in config.users else None


def choose(choice: Choice) -> Target:
    files = _files(choice.kubeconfig)
    config, where = merged(files), os.pathsep.join(files)
    name = choice.context or config.current_context
    if name and name not in config.contexts:
        raise OutlastError(f'the kubeconfig {where} has no context "{name}"')
    context = config.contexts.get(name) or Context()
    cluster_name, user_name = choice.cluster or context.cluster, choice.user or context.user
    if choice.user and choice.user not in config.users:
        raise OutlastError(f'the kubeconfig {where} has no user "{choice.user}"')
    if not cluster_name and not user_name and _in_a_pod():
        return _of_pod(choice, context)
    if not any(map(os.path.exists, files)):
        raise OutlastError(f"no kubeconfig at {where}; pass --kubeconfig or set KUBECONFIG")
    if not name and not cluster_name:
        raise OutlastError(f"the kubeconfig {where} has no current context; pass --context")
    if cluster_name not in config.clusters:
        raise OutlastError(f'the kubeconfig {where} has no cluster "{cluster_name}"')
    cluster, user = config.clusters[cluster_name], config.users.get(user_name) or User()
    server = _address(cluster.server, cluster_name)
    return Target(
        server=str(server).rstrip("/"),
        namespace=context.namespace or (_namespace_of_pod() if _in_a_pod() else "default"),
        proxy=proxies.parse(cluster.proxy_url) if cluster.proxy_url else proxies.from_environment(server),
        impersonation=_impersonation(choice, user),
        cluster=cluster,
        user=user,
        files=files,
        cluster_name=cluster_name,
        user_name=user_name,
    )


def _files(given: str | None) -> tuple[str, ...]:
    if given:
        paths = [given] if os.path.exists(given) else [os.path.expanduser(part) for part in given.split(os.pathsep)]
        if not all(map(os.path.exists, paths)):
            raise OutlastError(f"no kubeconfig at {given}")
    else:
        paths = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    return tuple(os.path.abspath(os.path.expanduser(path)) for path in paths if path)


def _address(server: str, cluster: str) -> URL:
    try:
        url = URL(server if "://" in server else f"http://{server}")
        if url.scheme in ("http", "https") and url.host and not url.user:
            return url.with_query(None).with_fragment(None)
    except ValueError:
        pass
    raise OutlastError(f'the cluster "{cluster}" needs a server such as https://HOST:PORT, with no user name in it')


def _impersonation(choice: Choice, user: User) -> tuple[tuple[str, str], ...]:
    name, uid = choice.as_user or user.as_user, choice.as_uid or user.as_uid
    headers = [
        *([("Impersonate-Uid", uid)] if uid else []),
        *(("Impersonate-Group", group) for group in choice.as_groups or user.as_groups),
        *(
            (f"Impersonate-Extra-{quote(key, safe='')}", value)
            for key, values in user.as_user_extra.items()
            for value in values
        ),
    ]
    if headers and not name:
        raise OutlastError("impersonating a group, a UID or extra fields also needs a user; give --as")
    if not all(value.isprintable() for value in (name, *(value for _, value in headers))):
        raise OutlastError("a name to impersonate holds a control character")
    return (("Impersonate-User", name), *headers) if name else ()


def _in_a_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT"))


def _namespace_of_pod() -> str:
    if not os.path.exists(SERVICE_ACCOUNT / "token"):
        return "default"
    path = SERVICE_ACCOUNT / "namespace"
    return os.environ.get("POD_NAMESPACE") or (path.exists() and path.read_text().strip()) or "default"


def _of_pod(choice: Choice, context: Context) -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    if not os.path.exists(SERVICE_ACCOUNT / "token"):
        raise OutlastError(f"no kubeconfig names a cluster, and this pod has no token in {SERVICE_ACCOUNT}")
    user = User.model_validate({"tokenFile": str(SERVICE_ACCOUNT / "token")})
    return Target(
        server=server,
        namespace=context.namespace or _namespace_of_pod(),
        proxy=None,  # a proxy that is set for registries must not cut the operator off from its own cluster
        impersonation=_impersonation(choice, user),
        cluster=Cluster.model_validate({"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")}),
        user=user,
    )
