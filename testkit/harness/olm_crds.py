"""CRDs for the OLM kinds that outlast reads and writes.

They are stand-ins, with only the fields that outlast and its tests use. Where OUTLAST_OLM_CRDS names a folder of OLM's
real CRDs, in JSON or YAML, the tests use those.
"""

import os
from pathlib import Path

import yaml

from testkit.clusters.client import Object
from testkit.clusters.cluster import Cluster
from testkit.harness.waiting import eventually

GROUP = "operators.coreos.com"
CRD = "CustomResourceDefinition"

_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_ANY = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def _list(items: Object) -> Object:
    return {"type": "array", "items": items}


def _record(required: Object, **optional: Object) -> Object:
    return {"type": "object", "required": list(required), "properties": {**required, **optional}}


def _crd(kind: str, version: str, spec: Object) -> Object:
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": _record({}, spec=spec, status=_ANY)}
    # Nothing here reports on an OperatorGroup, and outlast would wait for that if the kind had a status.
    subresources = {} if kind == "OperatorGroup" else {"status": {}}
    served = {"name": version, "served": True, "storage": True, "subresources": subresources, "schema": schema}
    names = {"kind": kind, "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": CRD,
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [served]},
    }


_SUBSCRIPTION = _record(
    {"name": _TEXT, "source": _TEXT, "sourceNamespace": _TEXT},
    channel=_TEXT,
    startingCSV=_TEXT,
    installPlanApproval=_TEXT,
    config=_ANY,
)
_PLAN = _record({"approval": _TEXT, "approved": _FLAG, "clusterServiceVersionNames": _list(_TEXT)})
_STRATEGY = _record({}, clusterPermissions=_list(_ANY), permissions=_list(_ANY), deployments=_list(_ANY))
_CSV = _record(
    {"displayName": _TEXT, "install": _record({"strategy": _TEXT}, spec=_STRATEGY)},
    description=_TEXT,
    version=_TEXT,
    maturity=_TEXT,
    minKubeVersion=_TEXT,
    keywords=_list(_TEXT),
    provider=_record({}, name=_TEXT),
    installModes=_list(_record({"type": _TEXT, "supported": _FLAG})),
    customresourcedefinitions=_record({}, owned=_list(_ANY)),
    relatedImages=_list(_record({"name": _TEXT, "image": _TEXT})),
)


def definitions() -> list[Object]:
    if folder := os.environ.get("OUTLAST_OLM_CRDS"):
        files = [path for path in sorted(Path(folder).iterdir()) if path.suffix in (".json", ".yaml", ".yml")]
        real = [each for path in files for each in yaml.safe_load_all(path.read_bytes()) if each]
        assert real, f"OUTLAST_OLM_CRDS names {folder}, which holds no CRD"
        return real
    return [
        _crd("Subscription", "v1alpha1", _SUBSCRIPTION),
        _crd("InstallPlan", "v1alpha1", _PLAN),
        _crd("ClusterServiceVersion", "v1alpha1", _CSV),
        _crd("OperatorGroup", "v1", _record({}, targetNamespaces=_list(_TEXT))),
    ]


def install(cluster: Cluster) -> None:
    crds = definitions()
    cluster.apply(crds)
    for crd in crds:
        eventually(lambda crd=crd: cluster.list(f"{crd['spec']['names']['kind']}.{GROUP}", "default") == [])


def remove(cluster: Cluster) -> None:
    cluster.kubectl("delete", "--ignore-not-found", CRD, *(crd["metadata"]["name"] for crd in definitions()))
