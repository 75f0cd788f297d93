"""The operator's own workload, which every installer puts on a cluster."""

from outlast import IMAGE_REPOSITORY, __version__
from outlast.api.objects import Obj
from outlast.installers.access import DEFAULT_NAMESPACE, LABELS, OPERATOR

DEFAULT_IMAGE = f"{IMAGE_REPOSITORY}:{__version__}"
METRICS_PORT = 8080
METRICS_SERVICE = "outlast-metrics"
REPLICAS = 2
RESOURCES = {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}}


def restricted_pod(account: str, container: Obj) -> Obj:
    """A pod spec at the restricted Pod Security level. Only the image names a user, so OpenShift may pick one."""
    locked = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
    scratch = [{"name": "tmp", "mountPath": "/tmp"}]
    return {
        "serviceAccountName": account,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{**container, "securityContext": locked, "volumeMounts": scratch}],
        "volumes": [{"name": "tmp", "emptyDir": {"sizeLimit": "64Mi"}}],
    }


def namespace_object(name: str = DEFAULT_NAMESPACE) -> Obj:
    enforced = {"pod-security.kubernetes.io/enforce": "restricted"}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": LABELS | enforced}}


def deployment(namespace: str = DEFAULT_NAMESPACE, image: str = DEFAULT_IMAGE) -> Obj:
    def probe(path: str, period: int, failures: int) -> Obj:
        request = {"path": path, "port": "metrics"}
        return {"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}

    container = {
        "name": "operator",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": ["run", f"--metrics-address=:{METRICS_PORT}"],
        "env": [
            {"name": f"POD_{field.upper()}", "valueFrom": {"fieldRef": {"fieldPath": f"metadata.{field}"}}}
            for field in ("name", "namespace")
        ],
        "ports": [{"name": "metrics", "containerPort": METRICS_PORT}],
        "startupProbe": probe("/healthz", 1, 180),
        "livenessProbe": probe("/healthz", 20, 6),
        "readinessProbe": probe("/readyz", 3, 5),
        "resources": RESOURCES,
    }
    spread = [
        {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": _selector()}
        for key in ("kubernetes.io/hostname", "topology.kubernetes.io/zone")
    ]
    pod = {**restricted_pod(OPERATOR, container), "topologySpreadConstraints": spread}
    spec = {
        "replicas": REPLICAS,
        "selector": _selector(),
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
        "template": {"metadata": {"labels": dict(LABELS)}, "spec": pod},
    }
    return _object("apps/v1", "Deployment", OPERATOR, namespace, spec)


def service(namespace: str = DEFAULT_NAMESPACE) -> Obj:
    ports = [{"name": "metrics", "port": METRICS_PORT, "targetPort": "metrics"}]
    return _object("v1", "Service", METRICS_SERVICE, namespace, {"selector": dict(LABELS), "ports": ports})


def budget(namespace: str = DEFAULT_NAMESPACE) -> Obj:
    spec = {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": _selector()}
    return _object("policy/v1", "PodDisruptionBudget", OPERATOR, namespace, spec)


def manager(namespace: str = DEFAULT_NAMESPACE, image: str = DEFAULT_IMAGE) -> list[Obj]:
    return [service(namespace), budget(namespace), deployment(namespace, image)]


def crds() -> list[Obj]:
    from outlast.api.crds import definitions  # brings pydantic, which the releaser cannot afford

    return [{**crd, "metadata": {**crd["metadata"], "labels": dict(LABELS)}} for crd in definitions()]


def _selector() -> Obj:
    return {"matchLabels": dict(LABELS)}


def _object(api_version: str, kind: str, name: str, namespace: str, spec: Obj) -> Obj:
    metadata = {"name": name, "namespace": namespace, "labels": dict(LABELS)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
