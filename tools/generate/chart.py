"""The Helm chart: the same objects, with some fields taken from values."""

import json
import re
from collections.abc import Mapping
from typing import Any

from outlast import __version__
from outlast.api import labels
from outlast.api.objects import Obj
from outlast.installers import manager
from outlast.installers.access import LABELS, access, cluster_role, public_catalog
from tools.generate import dashboard, monitoring
from tools.generate.text import NOTICE, Files, documents, yaml_file

_MAP = {"type": "object"}
_LIST = {"type": "array", "items": _MAP}
_TEXT = {"type": "string"}
_FLAG = {"type": "boolean"}
_LABELS = {"type": "object", "additionalProperties": _TEXT}

# path, default, schema, meaning
VALUES: tuple[tuple[str, Any, Obj, str], ...] = (
    ("image", manager.DEFAULT_IMAGE, {**_TEXT, "minLength": 1}, "The operator's image, with its tag or digest."),
    ("imagePullPolicy", "IfNotPresent", {"enum": ["Always", "IfNotPresent", "Never"]}, "When nodes pull it."),
    ("imagePullSecrets", [], _LIST, "Such as [{name: pull}]. The releaser gets copies."),
    ("replicas", manager.REPLICAS, {"type": "integer", "minimum": 0}, "One leads; the others stand by."),
    ("resources", manager.RESOURCES, _MAP, "For each replica, its sandbox workers included."),
    ("env", [], _LIST, "More environment variables, such as HTTPS_PROXY."),
    ("podAnnotations", {}, _LABELS, "For the operator's pods."),
    ("nodeSelector", {}, _LABELS, "For the operator and the releaser."),
    ("tolerations", [], _LIST, "For the operator and the releaser."),
    ("affinity", {}, _MAP, "The releaser gets the node affinity."),
    ("priorityClassName", "", _TEXT, "For the operator's pods."),
    ("extraRules", [], _LIST, "RBAC rules for further kinds that templates render."),
    ("catalog.public", True, _FLAG, "Let every authenticated user read the OperandPackages."),
    ("crds.install", True, _FLAG, "Install and upgrade the CRDs."),
    ("crds.keep", True, _FLAG, "Leave the CRDs, and so the Operands, when the release is uninstalled."),
    ("serviceMonitor.enabled", False, _FLAG, "Needs the Prometheus Operator."),
    ("serviceMonitor.labels", {}, _LABELS, "The labels that your Prometheus selects ServiceMonitors by."),
    ("alerts.enabled", False, _FLAG, "A PrometheusRule. Needs the Prometheus Operator."),
    ("alerts.labels", {}, _LABELS, "The labels that your Prometheus selects rules by."),
    ("dashboard.enabled", False, _FLAG, "A Grafana dashboard, in a ConfigMap for Grafana's sidecar."),
    ("dashboard.labels", {}, _LABELS, 'Besides grafana_dashboard: "1", which they can replace.'),
    ("dashboard.annotations", {}, _LABELS, "Such as the one by which your sidecar chooses a folder."),
)

# After `helm upgrade --reuse-values` from a release that lacked it, the value is missing.
_PUBLIC = 'dig "public" true (.Values.catalog | default dict)'

_NOTES = """\
outlast is installed in {{ .Release.Namespace }}. See what it can install:

  kubectl get operandpackages

`helm uninstall` leaves every operand running.
"""


def _action(pipeline: str) -> str:
    """A placeholder for a Helm action, which `_template` turns into `{{ PIPELINE | toJson }}`.

    JSON is YAML, so the result needs no indenting and keeps its type.
    """
    return f"HELM({pipeline})"


_NAMESPACE = _action(".Release.Namespace")


def chart_files(image: str) -> Files:
    chart = {
        "apiVersion": "v2",
        "name": "outlast",
        "description": "A Kubernetes operator whose operands keep running when it is gone.",
        "type": "application",
        "version": __version__,
        "appVersion": __version__,
        "kubeVersion": ">=1.30.0-0",
    }
    granted = cluster_role(
        "outlast-operator-chart-rules", LABELS | {labels.AGGREGATE: "true"}, rules=_action(".Values.extraRules")
    )
    return {
        "Chart.yaml": yaml_file(chart),
        "values.yaml": _values({"image": image}),
        "values.schema.json": _schema(),
        "templates/NOTES.txt": _NOTES,
        "templates/crds.yaml": _template(*map(_crd, manager.crds()), when=".Values.crds.install"),
        "templates/access.yaml": _template(*access(_NAMESPACE, private_catalog=True)),
        "templates/public-catalog.yaml": _template(public_catalog(), when=_PUBLIC),
        "templates/extra-rules.yaml": _template(granted, when=".Values.extraRules"),
        "templates/manager.yaml": _template(manager.service(_NAMESPACE), manager.budget(_NAMESPACE), _deployment()),
        "templates/service-monitor.yaml": _optional(monitoring.service_monitor(_NAMESPACE), "serviceMonitor"),
        "templates/alerts.yaml": _optional(monitoring.alert_rules(_NAMESPACE), "alerts"),
        "templates/dashboard.yaml": _dashboard(),
    }


def _deployment() -> Obj:
    deployment = manager.deployment(_NAMESPACE)
    deployment["spec"]["replicas"] = _action(".Values.replicas")
    template = deployment["spec"]["template"]
    template["metadata"]["annotations"] = _action(".Values.podAnnotations")
    for field in ("imagePullSecrets", "nodeSelector", "tolerations", "affinity", "priorityClassName"):
        template["spec"][field] = _action(f".Values.{field}")
    (container,) = template["spec"]["containers"]
    for field in ("image", "imagePullPolicy", "resources"):
        container[field] = _action(f".Values.{field}")
    container["env"].append("HELM_EACH(.Values.env)")
    return deployment


def _crd(crd: Obj) -> Obj:
    """A CRD that `crds.keep` can protect. It goes among the templates, because Helm never upgrades crds/."""
    policy = _action('ternary (dict "helm.sh/resource-policy" "keep") (dict) .Values.crds.keep')
    return {**crd, "metadata": {**crd["metadata"], "annotations": policy}}


def _dashboard() -> str:
    config_map = dashboard.config_map(_NAMESPACE)
    config_map["metadata"]["annotations"] = _action(".Values.dashboard.annotations | default dict")
    return _optional(config_map, "dashboard", grafana_dashboard="1")


def _optional(obj: Obj, section: str, **default_labels: str) -> str:
    """The template of an object that exists only if its section of the values is enabled.

    After `helm upgrade --reuse-values` from a release that lacked the section, all or part of it is missing, so the
    template must not assume any of it.
    """
    merged = f"merge {_dict(LABELS)} (.Values.{section}.labels | default dict)"
    obj["metadata"]["labels"] = _action(f"{merged} {_dict(default_labels)}" if default_labels else merged)
    return _template(obj, when=f"(.Values.{section}).enabled")


def _dict(entries: Mapping[str, str]) -> str:
    return "(dict " + " ".join(f'"{word}"' for pair in entries.items() for word in pair) + ")"


def _template(*objects: Obj, when: str | None = None) -> str:
    text = documents(*objects).replace("{{", '{{ "{{" }}')
    text = re.sub(r"HELM\((.*)\)$", r"{{ \1 | toJson }}", text, flags=re.M)
    each = r"\1{{- range \2 }}\n\1- {{ toJson . }}\n\1{{- end }}"
    text = re.sub(r"^( *)- HELM_EACH\((.*)\)$", each, text, flags=re.M)
    if when:
        text = f"{{{{- if {when} }}}}\n{text}{{{{- end }}}}\n"
    return f"{{{{/* {NOTICE} */}}}}\n{text}"


def _values(overrides: Obj) -> str:
    lines, current = [f"# {NOTICE}"], ""
    for path, default, _, meaning in VALUES:
        section, _, name = path.rpartition(".")
        if section != current or not section:
            lines += ["", f"{section}:"] if section else [""]
        current = section
        indent = "  " if section else ""
        lines += [
            indent + line for line in (f"# {meaning}", *documents({name: overrides.get(path, default)}).splitlines())
        ]
    return "\n".join(lines) + "\n"


def _schema() -> str:
    def closed() -> Obj:
        return {"type": "object", "additionalProperties": False, "properties": {}}

    root = closed()
    root["properties"] |= {"global": _MAP, "enabled": _FLAG}  # a parent chart passes these
    for path, _, schema, meaning in VALUES:
        section, _, name = path.rpartition(".")
        parent = root["properties"].setdefault(section, closed()) if section else root
        parent["properties"][name] = {**schema, "description": meaning}
    return json.dumps(root, indent=2) + "\n"
