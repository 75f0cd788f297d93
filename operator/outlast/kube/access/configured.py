"""The cluster and the user that kubeconfig files name."""

import base64
import math
import os
from dataclasses import dataclass, field
from urllib.parse import quote

from yarl import URL

from outlast.api.errors import OutlastError
from outlast.kube.access import plugin, providers, proxies, tls
from outlast.kube.access.kubeconfig import Cluster, Context, Kubeconfig, User, contents, merged
from outlast.kube.access.target import (
    Choice,
    Credential,
    Target,
    bearer,
    current_token,
    impersonation,
    in_a_pod,
    namespace_of_pod,
    of_pod,
)


@dataclass(frozen=True)
class _Configured(Target):
    cluster: Cluster = field(repr=False)
    user: User = field(repr=False)
    files: tuple[str, ...]
    cluster_name: str
    user_name: str

    async def credential(self, *, renewing: bool) -> Credential:
        config = self.reread() if renewing else None
        return await _obtain(self, config.users[self.user_name] if config else self.user)

    def reread(self) -> Kubeconfig | None:
        """The files as they are now, for a newer credential, unless they no longer have this user and this cluster."""
        try:
            config = merged(self.files)
        except OutlastError:  # it may be half written
            return None
        cluster = config.clusters.get(self.cluster_name)
        return config if cluster and cluster.server == self.cluster.server and self.user_name in config.users else None


def from_files(choice: Choice, files: tuple[str, ...]) -> Target:
    config, where = merged(files), os.pathsep.join(files)
    name = choice.context or config.current_context
    if name and name not in config.contexts:
        raise OutlastError(f'the kubeconfig {where} has no context "{name}"')
    context = config.contexts.get(name) or Context()
    cluster_name, user_name = choice.cluster or context.cluster, choice.user or context.user
    if choice.user and choice.user not in config.users:
        raise OutlastError(f'the kubeconfig {where} has no user "{choice.user}"')
    if not cluster_name and not user_name and in_a_pod():
        return of_pod(choice, context.namespace)
    if not any(map(os.path.exists, files)):
        raise OutlastError(f"no kubeconfig at {where}; pass --kubeconfig or set KUBECONFIG")
    if not name and not cluster_name:
        raise OutlastError(f"the kubeconfig {where} has no current context; pass --context")
    if cluster_name not in config.clusters:
        raise OutlastError(f'the kubeconfig {where} has no cluster "{cluster_name}"')
    cluster, user = config.clusters[cluster_name], config.users.get(user_name) or User()
    server = _address(cluster.server, cluster_name)
    return _Configured(
        server=str(server).rstrip("/"),
        namespace=context.namespace or (namespace_of_pod() if in_a_pod() else "default"),
        proxy=proxies.parse(cluster.proxy_url) if cluster.proxy_url else proxies.from_environment(server),
        impersonation=_impersonation(choice, user),
        cluster=cluster,
        user=user,
        files=files,
        cluster_name=cluster_name,
        user_name=user_name,
    )


def _address(server: str, cluster: str) -> URL:
    try:
        url = URL(server if "://" in server else f"http://{server}")
        if url.scheme in ("http", "https") and url.host and not (url.user or url.password):
            return url.with_query(None).with_fragment(None)
    except ValueError:
        pass
    raise OutlastError(f'the cluster "{cluster}" needs a server such as https://HOST:PORT, with no user name in it')


def _impersonation(choice: Choice, user: User) -> tuple[tuple[str, str], ...]:
    extra = [(quote(key, safe=""), value) for key, values in user.as_user_extra.items() for value in values]
    name, uid, groups = choice.as_user or user.as_user, choice.as_uid or user.as_uid, choice.as_groups or user.as_groups
    return impersonation(name, uid, groups, extra)


async def _obtain(target: _Configured, user: User) -> Credential:
    server = URL(target.server)
    if server.scheme != "https" and (target.proxy or not proxies.is_loopback(server)):
        return Credential(True, target.impersonation)  # no secret crosses a network in the clear
    cluster = target.cluster
    authorities = contents(cluster.certificate_authority, cluster.certificate_authority_data, "certificate-authority")
    certificate = contents(user.client_certificate, user.client_certificate_data, "client-certificate")
    key = contents(user.client_key, user.client_key_data, "client-key") if certificate else b""
    token, expires = current_token(user.token_file, user.token)
    basic = f"{user.username}:{user.password}" if user.username else ""
    if user.exec and not (token or basic or certificate):
        granted = await plugin.run(user.exec, cluster, authorities)
        token, expires = granted.token or "", granted.expires.timestamp() if granted.expires else math.inf
        certificate, key = (granted.certificate or "").encode(), (granted.key or "").encode()
    elif user.auth_provider and not (token or basic):
        config = target.reread()
        file = config.file_of_user[target.user_name] if config else None
        token, expires = await providers.token(user.auth_provider, target.user_name, file)
    proof = bearer(token) if token else basic and f"Basic {base64.b64encode(basic.encode()).decode()}"
    context = tls.context(authorities, certificate, key, cluster.tls_server_name, cluster.insecure_skip_tls_verify)
    return Credential(context, (*([("Authorization", proof)] if proof else []), *target.impersonation), expires)
