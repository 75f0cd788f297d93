"""Kubernetes' own kinds as the `kubernetes` package describes them, for when there is no cluster to ask."""

import re
from difflib import get_close_matches
from functools import cache
from importlib import import_module, resources

from outlast.api.objects import Obj, group_of
from outlast.api.spelling import did_you_mean
from outlast.authoring.lint.fields import Description, Missing

_SHORT_GROUPS = ("apps", "autoscaling", "batch", "policy")  # all others but the core group end in .k8s.io
_API_FILE = re.compile(r"(\w+)_(v[0-9]+(?:(?:alpha|beta)[0-9]+)?)_api\.py")
_CREATES = re.compile(r"def create_\w+\(.*?\) -> (\w+):", re.DOTALL)
_SCALARS = {"str": "string", "bytes": "string", "bytearray": "string", "datetime": "string"}
_SCALARS |= {"int": "integer", "float": "number", "bool": "boolean"}

# What the package has dropped, though the oldest clusters that outlast supports can serve it.
_FADING = re.compile(
    r"flowcontrol.apiserver.k8s.io/v1beta3/.*|resource.k8s.io/v1(alpha|beta).*"
    r"|.*/v1(alpha|beta)1/(\w+AdmissionPolicy(Binding)?|IPAddress|ServiceCIDR|VolumeAttributesClass|ClusterTrustBundle)"
)
# The package calls a quantity a string, and lists no field's choices.
_QUANTITIES = {
    *("averageValue", "capacity", "default", "defaultRequest", "divisor", "hard", "limits", "max", "min", "podFixed"),
    *("maxLimitRequestRatio", "maximumVolumeSize", "requests", "overhead", "sizeLimit", "tolerance", "value", "step"),
}
_PROTOCOLS = ["SCTP", "TCP", "UDP"]
_CHOICES = {
    ("V1Container", "imagePullPolicy"): ["Always", "IfNotPresent", "Never"],
    ("V1ContainerPort", "protocol"): _PROTOCOLS,
    ("V1CronJobSpec", "concurrencyPolicy"): ["Allow", "Forbid", "Replace"],
    ("V1DeploymentStrategy", "type"): ["Recreate", "RollingUpdate"],
    ("V1HTTPIngressPath", "pathType"): ["Exact", "ImplementationSpecific", "Prefix"],
    ("V1PodSpec", "restartPolicy"): ["Always", "Never", "OnFailure"],
    ("V1ServicePort", "protocol"): _PROTOCOLS,
    ("V1ServiceSpec", "type"): ["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"],
}


def metadata() -> Description:
    return Description(_model("V1ObjectMeta"), _model)


def is_built_in(group: str) -> bool:
    return group in _groups() or "." not in group  # a CRD's group has a dot


def describe(api_version: str, kind: str) -> Description | Missing | None:
    """The schema of a built-in kind, or why there is no such kind. None for a custom kind."""
    group = group_of(api_version)
    if model := _kinds(api_version).get(kind):
        return Description(_model(model), _model)
    if _FADING.fullmatch(f"{api_version}/{kind}"):
        return Missing("apiVersion", "note", f"newer clusters do not serve {kind} in {api_version}")
    suspects = [group, *_groups()] if is_built_in(group) else get_close_matches(group, _groups(), cutoff=0.9)
    for version in (version for suspect in suspects for version in _groups().get(suspect, ())):
        if kind in _kinds(version):
            return Missing("apiVersion", "error", f"Kubernetes has no {kind} in {api_version}; use {version}")
    if not is_built_in(group):
        return None
    advice = did_you_mean(kind, _kinds(api_version))
    return Missing("kind", "error", f"Kubernetes has no {kind} in {api_version}{advice}")


@cache
def _files() -> dict[str, str]:
    """The name of the package's file for each API version."""
    found = {}
    for file in resources.files("kubernetes.client.api").iterdir():
        if match := _API_FILE.fullmatch(file.name):
            stem, version = match[1].replace("_", "."), match[2]
            group = stem if stem in _SHORT_GROUPS else f"{stem}.k8s.io"
            found[version if stem == "core" else f"{group}/{version}"] = file.name
    return found


@cache
def _groups() -> dict[str, list[str]]:
    """Each group's API versions, the stable and new ones first."""
    groups: dict[str, list[str]] = {}
    for api_version in sorted(sorted(_files(), reverse=True), key=len):
        groups.setdefault(group_of(api_version), []).append(api_version)
    return groups


@cache
def _kinds(api_version: str) -> dict[str, str]:
    """The model of each kind that can be created. The file is read, since importing the larger ones takes seconds."""
    if api_version not in _files():
        return {}
    text = resources.files("kubernetes.client.api").joinpath(_files()[api_version]).read_text("utf-8")
    version = api_version.rpartition("/")[2].capitalize()
    return {model.partition(version)[2]: model for model in _CREATES.findall(text) if version in model}


@cache
def _model(name: str) -> Obj:
    model = getattr(import_module("kubernetes.client.models"), name)
    properties = {}
    for attribute, field in model.attribute_map.items():
        properties[field] = _schema(model.openapi_types[attribute], quantity=field in _QUANTITIES)
        if choices := _CHOICES.get((name, field)):
            properties[field]["enum"] = choices
    return {"type": "object", "properties": properties}


def _schema(annotation: str, *, quantity: bool) -> Obj:
    if inner := re.fullmatch(r"list\[(.+)\]", annotation, re.IGNORECASE):
        return {"type": "array", "items": _schema(inner[1], quantity=quantity)}
    if inner := re.fullmatch(r"dict[\[(]str, (.+)[\])]", annotation, re.IGNORECASE):
        return {"type": "object", "additionalProperties": _schema(inner[1], quantity=quantity) or True}
    if annotation in _SCALARS:
        return {"type": "quantity" if quantity and annotation == "str" else _SCALARS[annotation]}
    return {} if annotation == "object" else {"$ref": annotation}
