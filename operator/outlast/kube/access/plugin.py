"""Running a kubeconfig's exec plugin. The `kubernetes` library hides its prompts, and goes on when it fails."""

import asyncio
import base64
import contextlib
import os
from datetime import datetime

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from outlast.api.objects import Obj, dig
from outlast.kube.access.kubeconfig import Cluster, Exec
from outlast.kube.errors import NoCredentials

_EXTENSION = "client.authentication.k8s.io/exec"


class Granted(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    token: str | None = None
    certificate: str | None = Field(None, alias="clientCertificateData")
    key: str | None = Field(None, alias="clientKeyData")
    expires: datetime | None = Field(None, alias="expirationTimestamp")


async def run(plugin: Exec, cluster: Cluster, authorities: bytes) -> Granted:
    """Ask the plugin for a credential. What it prints on standard error, such as a sign-in code, goes to the user."""
    name = f"the kubeconfig's exec plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise NoCredentials(f"{name} needs a terminal, and standard input is not one")
    spec: Obj = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _describe(cluster, authorities)
    request = orjson.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}).decode()
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env={**os.environ, **{v.name: v.value for v in plugin.env}, "KUBERNETES_EXEC_INFO": request},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise NoCredentials(f"cannot run {name}: {cause}\n{plugin.install_hint}".rstrip()) from None
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        raise
    if process.returncode:
        raise NoCredentials(f"{name} failed with exit code {process.returncode}")
    return _granted(output, plugin.api_version, name)


def _describe(cluster: Cluster, authorities: bytes) -> Obj:
    fields = cluster.model_dump(
        by_alias=True,
        exclude_defaults=True,
        include={"server", "tls_server_name", "insecure_skip_tls_verify", "proxy_url", "disable_compression"},
    )
    if authorities:
        fields["certificate-authority-data"] = base64.b64encode(authorities).decode()
    return fields | {"config": next((e.extension for e in cluster.extensions if e.name == _EXTENSION), None)}


def _granted(output: bytes, version: str, name: str) -> Granted:
    try:
        answer = orjson.loads(output)
        granted = Granted.model_validate(dig(answer, "status"))
    except (orjson.JSONDecodeError, ValidationError):
        raise NoCredentials(f"{name} did not print an ExecCredential with a status") from None
    if answer.get("apiVersion") != version:
        raise NoCredentials(f"{name} did not answer in the apiVersion that the kubeconfig gives ({version or 'none'})")
    if bool(granted.certificate) != bool(granted.key) or not (granted.token or granted.key):
        raise NoCredentials(f"{name} must give a token, or a certificate together with its key")
    return granted
