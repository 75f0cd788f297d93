"""Finding the API server and proving who we are: from a kubeconfig, or in a pod from its ServiceAccount."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path

from outlast.api.errors import OutlastError

_MOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    authorization: str | None
    namespace: str
    proxy: str | None = None
    tls_server_name: str | None = None


async def load(kubeconfig: str | None, context: str | None) -> Credentials:
    """Read anew on every call, which is how a rotated token or an exec plugin's next one arrives."""
    path = kubeconfig or os.environ.get("KUBECONFIG")
    if not path and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _of_pod()
    return await _of_kubeconfig(path or "~/.kube/config", context)


def _of_pod() -> Credentials:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    try:
        return Credentials(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            tls=ssl.create_default_context(cafile=_MOUNT / "ca.crt"),
            authorization=f"Bearer {(_MOUNT / 'token').read_text()}",
            namespace=(_MOUNT / "namespace").read_text(),
        )
    except OSError as error:
        raise OutlastError(f"cannot read this pod's ServiceAccount: {error}") from error


async def _of_kubeconfig(path: str, context: str | None) -> Credentials:
    if not any(Path(part).expanduser().is_file() for part in path.split(os.pathsep)):
        raise OutlastError(f"no kubeconfig at {path}; pass --kubeconfig or set KUBECONFIG")
    # Imported here because it takes 20 MiB, which a pod need not pay.
    import yaml
    from kubernetes.aio.client import Configuration
    from kubernetes.aio.config import ConfigException, load_kube_config

    found = Configuration()
    try:
        loader = await load_kube_config(path, context, found, persist_config=False)
        tls = ssl.create_default_context(cafile=found.ssl_ca_cert)
        if found.cert_file:
            tls.load_cert_chain(found.cert_file, found.key_file)
    except (ConfigException, OSError) as error:
        raise OutlastError(f"cannot use the kubeconfig {path}: {error}") from error
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        # The parser's own message would quote the file, tokens included.
        raise OutlastError(f"{path} is not a valid kubeconfig") from error
    if not found.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return Credentials(
        server=found.host,
        tls=tls,
        authorization=found.api_key.get("BearerToken"),
        namespace=loader.current_context["context"].get("namespace") or "default",
        proxy=found.proxy,
        tls_server_name=found.tls_server_name,
    )
