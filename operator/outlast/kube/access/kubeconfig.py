"""Reading and merging kubeconfig files.

The `kubernetes` library's loader is not used. It prefers the last file where kubectl prefers the first, resolves paths
beside the wrong one, ignores impersonation, and cannot renew a credential without choosing the cluster again.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from outlast.api.errors import OutlastError


def _beside_its_file(path: str, info: ValidationInfo) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(info.context or ""), path))


def _program(command: str, info: ValidationInfo) -> str:
    return _beside_its_file(command, info) if os.sep in command else command


_File = Annotated[str, AfterValidator(_beside_its_file)]


class _Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, coerce_numbers_to_str=True, alias_generator=lambda name: name.replace("_", "-")
    )

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """kubectl writes null or "" for what is not set."""
        return {k: v for k, v in given.items() if v not in (None, "")} if isinstance(given, dict) else given


class Extension(_Section):
    name: str = ""
    extension: Any = None


class Cluster(_Section):
    server: str = ""
    certificate_authority: _File = ""
    certificate_authority_data: Base64Bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class Variable(_Section):
    name: str
    value: str = ""


class Exec(_Section):
    api_version: str = Field("", alias="apiVersion")
    command: Annotated[str, AfterValidator(_program)] = ""
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = Field("IfAvailable", alias="interactiveMode")


class AuthProvider(_Section):
    name: str = ""
    config: dict[str, str] = {}


class User(_Section):
    token: str = ""
    token_file: _File = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: _File = ""
    client_certificate_data: Base64Bytes = b""
    client_key: _File = ""
    client_key_data: Base64Bytes = b""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(_Section):
    name: str = ""
    cluster: Cluster = Field(default_factory=Cluster)
    user: User = Field(default_factory=User)
    context: Context = Field(default_factory=Context)


class _Document(_Section):
    current_context: str = ""
    clusters: tuple[_Entry, ...] = ()
    users: tuple[_Entry, ...] = ()
    contexts: tuple[_Entry, ...] = ()


@dataclass
class Kubeconfig:
    current_context: str = ""
    clusters: dict[str, Cluster] = field(default_factory=dict)
    users: dict[str, User] = field(default_factory=dict)
    contexts: dict[str, Context] = field(default_factory=dict)
    file_of_user: dict[str, str] = field(default_factory=dict)


def merged(paths: Iterable[str]) -> Kubeconfig:
    """Merge the files that exist. The first to give a name, or a current context, gives all of it."""
    config = Kubeconfig()
    for path in filter(os.path.exists, paths):
        document = _validated(path)
        config.current_context = config.current_context or document.current_context
        for entry in document.clusters:
            config.clusters.setdefault(entry.name, entry.cluster)
        for entry in document.contexts:
            config.contexts.setdefault(entry.name, entry.context)
        for entry in document.users:
            config.users.setdefault(entry.name, entry.user)
            config.file_of_user.setdefault(entry.name, path)
    return config


class _Loader(yaml.CSafeLoader):
    """Leaves dates as text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read(path: str) -> Any:
    """The file's first document. Errors here never quote it, since it holds tokens."""
    try:
        return next(yaml.load_all(Path(path).read_bytes(), _Loader), None) or {}
    except OSError as error:
        raise OutlastError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:
        line = f", at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise OutlastError(f"{path} is not a valid kubeconfig: it is not YAML{line}") from None


def _validated(path: str) -> _Document:
    try:
        document = _Document.model_validate(read(path), context=path)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"])) or "the document"
        raise OutlastError(f"{path} is not a valid kubeconfig: {place} is malformed") from None
    for entries in (document.clusters, document.users, document.contexts):
        names = [entry.name for entry in entries]
        if len(set(names)) < len(names):
            raise OutlastError(f'{path} is not a valid kubeconfig: it has "{max(names, key=names.count)}" twice')
    return document


def contents(path: str, data: bytes, name: str) -> bytes:
    """What a field such as `client-key` names, or its twin `client-key-data` holds. The twin wins."""
    try:
        return Path(path).read_bytes() if path and not data else data
    except OSError as error:
        raise OutlastError(f"cannot read the {name} {path}: {error.strerror}") from None
