"""The OLM bundle, in the registry+v1 format, and its file-based catalog.

OLM v1 takes only bundles with flat manifests, the AllNamespaces mode and no dependencies, so this one is such.
"""

import json
import re

from outlast import __version__
from outlast.api.objects import Obj
from outlast.installers import manager
from outlast.installers.access import BIND_EXTRA, LABELS, OPERATOR, extra_role, operator_rules, tenant_roles
from outlast.kube.resources import PACKAGES
from tools.generate.samples import samples
from tools.generate.text import NOTICE, Files, yaml_file

PACKAGE = "outlast"
CHANNEL = "alpha"
CSV = f"{PACKAGE}.v{__version__}"
BUNDLE_IMAGE = f"outlast-bundle:{__version__}"
CATALOG_IMAGE = f"outlast-catalog:{__version__}"
# It lies beside the catalog's folder, because OLM reads every file in that as part of the catalog.
CATALOG_DOCKERFILE = f"""\
# {NOTICE}
# OLM v0 runs this image, and so needs opm in it. OLM v1 only reads the folder that the label names.
ARG OPM=quay.io/operator-framework/opm:v1.65.0
FROM ${{OPM}}
COPY catalog /configs
LABEL operators.operatorframework.io.index.configs.v1=/configs
ENTRYPOINT ["/bin/opm"]
CMD ["serve", "/configs"]
"""

_SUMMARY = "Installs and looks after applications that keep running when their operator is gone."
_DESCRIPTION = f"""\
{_SUMMARY}

Platform engineers publish versioned templates; tenants create Operands from them. outlast repairs what drifts, rolls
out approved versions and rolls back bad ones. Restarting, upgrading or uninstalling it restarts no operand pod and
takes away none of their permissions.

It creates RBAC for operands, so its own rights amount to those of a cluster administrator.
"""
_ANNOTATIONS = {
    f"operators.operatorframework.io.bundle.{key}.v1": value
    for key, value in {
        "mediatype": "registry+v1",
        "manifests": "manifests/",
        "metadata": "metadata/",
        "package": PACKAGE,
        "channels": CHANNEL,
        "channel.default": CHANNEL,
    }.items()
}
_WIDGETS = {"boolean": "booleanSwitch", "string": "text", "integer": "number"}


def bundle_files(image: str) -> Files:
    others = [*manager.crds(), extra_role(), *tenant_roles(), manager.service(), manager.budget()]
    for obj in others:
        obj["metadata"].pop("namespace", None)
    label_lines = "".join(f"LABEL {key}={value}\n" for key, value in _ANNOTATIONS.items())
    return {
        f"manifests/{PACKAGE}.clusterserviceversion.yaml": yaml_file(_service_version(image)),
        **{f"manifests/{obj['metadata']['name']}.{obj['kind'].lower()}.yaml": yaml_file(obj) for obj in others},
        "metadata/annotations.yaml": yaml_file({"annotations": _ANNOTATIONS}),
        "Dockerfile": f"# {NOTICE}\nFROM scratch\n{label_lines}COPY manifests /manifests/\nCOPY metadata /metadata/\n",
    }


def catalog_files(image: str, bundle_image: str) -> Files:
    csv = _service_version(image)
    spec = csv["spec"]
    described = ("description", "displayName", "installModes", "keywords", "maturity", "minKubeVersion", "provider")
    shown = {
        "annotations": csv["metadata"]["annotations"],
        "crdDescriptions": spec["customresourcedefinitions"],
        **{field: spec[field] for field in described},
    }
    kinds = [
        {"group": crd["name"].partition(".")[2], "kind": crd["kind"], "version": crd["version"]}
        for crd in spec["customresourcedefinitions"]["owned"]
    ]
    properties = [
        {"type": "olm.package", "value": {"packageName": PACKAGE, "version": __version__}},
        *({"type": "olm.gvk", "value": kind} for kind in kinds),
        {"type": "olm.csv.metadata", "value": shown},
    ]
    entry = {"name": CSV, "skipRange": csv["metadata"]["annotations"]["olm.skipRange"]}
    related = [*spec["relatedImages"], {"name": "bundle", "image": bundle_image}]
    bundle = {
        "name": CSV,
        "package": PACKAGE,
        "image": bundle_image,
        "properties": properties,
        "relatedImages": related,
    }
    return {
        f"{PACKAGE}/catalog.yaml": yaml_file(
            {"schema": "olm.package", "name": PACKAGE, "defaultChannel": CHANNEL, "description": _SUMMARY},
            {"schema": "olm.channel", "package": PACKAGE, "name": CHANNEL, "entries": [entry]},
            {"schema": "olm.bundle", **bundle},
        )
    }


def _service_version(image: str) -> Obj:
    deployment = manager.deployment(image=image)["spec"]
    deployment["template"]["metadata"]["annotations"] = {BIND_EXTRA: "true"}
    install = {
        "clusterPermissions": [{"serviceAccountName": OPERATOR, "rules": operator_rules()}],
        "deployments": [{"name": OPERATOR, "label": dict(LABELS), "spec": deployment}],
    }
    annotations = {
        # Older releases of OLM v1 pass the bundle through Helm, which would take `{{` for its own.
        "alm-examples": json.dumps(samples(), indent=2).replace("{{", r"{\u007b"),
        "capabilities": "Full Lifecycle",
        "categories": "Integration & Delivery",
        "containerImage": image,
        "description": _SUMMARY,
        "olm.skipRange": f"<{__version__}",
        # The console then offers no form to create one.
        "operators.operatorframework.io/internal-objects": json.dumps([f"{PACKAGES.plural}.{PACKAGES.group}"]),
        "operatorframework.io/suggested-namespace": manager.namespace_object()["metadata"]["name"],
    }
    modes = ("OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces")
    return {
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {"name": CSV, "annotations": annotations},
        "spec": {
            "displayName": "outlast",
            "description": _DESCRIPTION,
            "version": __version__,
            "maturity": CHANNEL,
            "minKubeVersion": "1.30.0",
            "keywords": ["templates", "lifecycle", "operands"],
            "provider": {"name": "outlast"},
            "installModes": [{"type": mode, "supported": mode == "AllNamespaces"} for mode in modes],
            "customresourcedefinitions": {"owned": [_owned(crd) for crd in manager.crds()]},
            "install": {"strategy": "deployment", "spec": install},
            "relatedImages": [{"name": "operator", "image": image}],
        },
    }


def _owned(crd: Obj) -> Obj:
    (version,) = crd["spec"]["versions"]
    schema, kind = version["schema"]["openAPIV3Schema"], crd["spec"]["names"]["kind"]
    spec, status = (schema["properties"][part]["properties"] for part in ("spec", "status"))
    return {
        "name": crd["metadata"]["name"],
        "version": version["name"],
        "kind": kind,
        "displayName": _words(kind),
        "description": schema["description"],
        "specDescriptors": [_descriptor(name, field, _spec_widget(field)) for name, field in spec.items()],
        "statusDescriptors": [
            _descriptor(name, field, "io.kubernetes.conditions" if name == "conditions" else "text")
            for name, field in status.items()
            if name == "conditions" or field["type"] in _WIDGETS
        ],
    }


def _spec_widget(field: Obj) -> str:
    return f"com.tectonic.ui:{_WIDGETS.get(field['type'], 'advanced')}"


def _descriptor(name: str, field: Obj, widget: str) -> Obj:
    shown = {"path": name, "displayName": _words(name), "description": field["description"]}
    return {**shown, "x-descriptors": [f"urn:alm:descriptor:{widget}"]}


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return spaced[0].upper() + spaced[1:]
