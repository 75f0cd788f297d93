"""What OperandPolicies do to a render. Each is given as plain data: the fields of its shape."""

from collections.abc import Iterator, Sequence
from typing import Any

from outlast.api.objects import SERVICE_ACCOUNT, Obj, dig, group_kind, key_of
from outlast.manifests.pods import named_account, pod_spec
from outlast.rendering.documents import merged
from outlast.rendering.patches import apply_where_present

_DOCKER_HUB = "docker.io"


def default_values(policies: Sequence[Obj]) -> Obj:
    values: Obj = {}
    for policy in policies:
        values = merged(values, policy.get("values", {}))
    return values


def shape(objects: list[Obj], policies: Sequence[Obj]) -> None:
    """Patch the objects in place, and then mirror their images, so that those which a patch adds are mirrored too."""
    for policy in policies:
        apply_where_present(objects, policy.get("patches", []))
    mirrors = {_prefix(m["from"]): m["to"].rstrip("/") for policy in policies for m in policy.get("images", ())}
    secrets = [name for policy in policies for name in policy.get("imagePullSecrets", ())]
    for obj in objects if mirrors or secrets else ():
        if (pod := pod_spec(obj)) is None:
            continue
        for holder, field in _images(pod):
            holder[field] = mirrored(holder[field], mirrors)
        if secrets:
            own = _mappings(pod.get("imagePullSecrets")) or _of_account(obj, pod, objects)
            names = dict.fromkeys([*(entry["name"] for entry in own if isinstance(entry.get("name"), str)), *secrets])
            pod["imagePullSecrets"] = [{"name": name} for name in names]


def mirrored(image: str, mirrors: dict[str, str]) -> str:
    """The image at the mirror of the longest prefix that fits it. One that is at a mirror already stays."""
    full = _qualified(image)
    source = max((prefix for prefix in mirrors if _is_under(full, prefix)), key=len, default=None)
    if source is None or any(len(to) > len(source) and _is_under(full, to) for to in map(_prefix, mirrors.values())):
        return image
    return mirrors[source] + full[len(source) :]


def _qualified(image: str) -> str:
    """As a container runtime reads it: nginx:1 is docker.io/library/nginx:1."""
    host, slash, path = image.partition("/")
    if not slash or not _is_host(host):
        host, path = _DOCKER_HUB, image
    host = _prefix(host)
    return f"{host}/library/{path}" if host == _DOCKER_HUB and "/" not in path else f"{host}/{path}"


def _is_host(text: str) -> bool:
    return "." in text or ":" in text or text == "localhost"


def _prefix(stated: str) -> str:
    host, slash, path = stated.rstrip("/").partition("/")
    host = host.lower()
    return (_DOCKER_HUB if host in ("index.docker.io", "registry-1.docker.io") else host) + slash + path


def _is_under(image: str, prefix: str) -> bool:
    """Only whole steps count. After a host, a colon begins a port; after a path, a tag."""
    ends = ("", "/", ":", "@") if "/" in prefix else ("/",)
    return image.startswith(prefix) and image[len(prefix) : len(prefix) + 1] in ends


def _images(pod: Obj) -> Iterator[tuple[Obj, str]]:
    holders = [(each, "image") for part in ("containers", "initContainers") for each in _mappings(pod.get(part))]
    holders += ((volume["image"], "reference") for volume in _mappings(pod.get("volumes")) if "image" in volume)
    return ((holder, field) for holder, field in holders if isinstance(dig(holder, field), str) and holder[field])


def _of_account(obj: Obj, pod: Obj, objects: list[Obj]) -> list[Obj]:
    """The pull secrets of the pod's ServiceAccount, if that is rendered too.

    A pod gets the pull secrets of its ServiceAccount only if it names none itself, so they are carried over.
    """
    wanted = key_of(obj).namespace, named_account(pod)
    accounts = (each for each in objects if group_kind(each) == SERVICE_ACCOUNT and key_of(each) == wanted)
    return _mappings(dig(next(accounts, None), "imagePullSecrets"))


def _mappings(items: Any) -> list[Obj]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
