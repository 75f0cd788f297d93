"""The small manifests that the catalogue's changes are made of.

In a manifest, NAME stands for the name of the Operand and SPACE for its namespace. PORT1 and PORT2 stand for node ports
that are the Operand's alone.
"""

RBAC = "rbac.authorization.k8s.io"
GROUP = "NAME.SPACE.example.org"
REPLACE = {"outlast.dev/replace": "true"}
APP = {"app": "NAME"}


def manifest(api_version, kind, name="NAME", annotations=None, **body):
    metadata = {
        "name": name,
        "labels": {"app.kubernetes.io/name": "NAME"},
        **({"annotations": annotations} if annotations else {}),
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def _given(fields):
    return {name: value for name, value in fields.items() if value is not None}


def pod_template(main=None, pod=None, labels=APP):
    container = {"name": "main", "image": "example.org/app:1", **(main or {})}
    spec = {"serviceAccountName": "default", "containers": [container], **(pod or {})}
    return {"metadata": {"labels": labels}, "spec": _given(spec)}


def workload(kind, name="NAME", annotations=None, main=None, pod=None, select=APP, labels=None, **spec):
    """`main` and `pod` are further fields of its container and of its pods."""
    template = pod_template(main, pod, labels or select)
    spec = {"selector": {"matchLabels": select}, "template": template, **spec}
    return manifest("apps/v1", kind, name, annotations, spec=spec)


def deployment(**fields):
    return workload("Deployment", **fields)


def stateful_set(**fields):
    return workload("StatefulSet", **{"serviceName": "NAME", **fields})


def daemon_set(pod=None, **fields):
    return workload("DaemonSet", pod={"nodeSelector": {"kubernetes.io/hostname": "n1"}, **(pod or {})}, **fields)


def job(main=None, **spec):
    return manifest("batch/v1", "Job", spec={"template": pod_template(main, {"restartPolicy": "Never"}), **spec})


def cron_job(main=None, **spec):
    template = {"spec": job(main)["spec"]}
    return manifest("batch/v1", "CronJob", spec={"schedule": "0 0 31 2 *", "jobTemplate": template, **spec})


def autoscaler(name="NAME", version="v2", kind="Deployment", **spec):
    target = {"apiVersion": "apps/v1", "kind": kind, "name": "NAME"}
    spec = {"scaleTargetRef": target, "maxReplicas": 9, **spec}
    return manifest(f"autoscaling/{version}", "HorizontalPodAutoscaler", name, spec=spec)


def budget(**spec):
    return manifest("policy/v1", "PodDisruptionBudget", spec={"selector": {"matchLabels": APP}, **spec})


def port(number=80, name="http", **fields):
    return _given({"name": name, "port": number, **fields})


def service(name="NAME", annotations=None, **spec):
    return manifest("v1", "Service", name, annotations, spec=_given({"selector": APP, "ports": [port()], **spec}))


def node_port_service(name, node_port):
    return service(name, type="NodePort", ports=[port(nodePort=node_port)])


def ingress(name="NAME", annotations=None, backend_port=None, **spec):
    backend = {"service": {"name": "NAME", "port": backend_port or {"number": 80}}}
    rules = [{"host": "NAME.example.org", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}]
    return manifest("networking.k8s.io/v1", "Ingress", name, annotations, spec=_given({"rules": rules, **spec}))


def network_policy(**spec):
    return manifest("networking.k8s.io/v1", "NetworkPolicy", spec={"podSelector": {"matchLabels": APP}, **spec})


def claim_spec(size="1Gi", **spec):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}


def claim(**spec):
    return manifest("v1", "PersistentVolumeClaim", spec=claim_spec(**spec))


def claim_template(name, **spec):
    return {"metadata": {"name": name}, "spec": claim_spec(**spec)}


def config_map(**body):
    return manifest("v1", "ConfigMap", **body)


def secret(**body):
    return manifest("v1", "Secret", **body)


def account(**body):
    return manifest("v1", "ServiceAccount", **body)


def rule(*resources, **fields):
    return {"apiGroups": [""], "resources": list(resources), "verbs": ["get"], **fields}


def role(kind="Role", name="NAME", **body):
    return manifest(f"{RBAC}/v1", kind, name, **body)


def binding(role_kind="Role", subjects=({"kind": "ServiceAccount", "name": "NAME"},)):
    role_ref = {"apiGroup": RBAC, "kind": role_kind, "name": "NAME"}
    return manifest(f"{RBAC}/v1", "RoleBinding", roleRef=role_ref, subjects=list(subjects))


def crd_version(name="v1", storage=True, **properties):
    spec = {"type": "object", "properties": {"size": {"type": "integer"}, **properties}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return {"name": name, "served": True, "storage": storage, "schema": schema}


def crd(*versions, scope="Namespaced", **names):
    spec = {
        "group": GROUP,
        "scope": scope,
        "names": {"kind": "Sprocket", "plural": "sprockets", **names},
        "versions": list(versions) or [crd_version()],
    }
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"sprockets.{GROUP}", spec=spec)


def sprocket(version="v1", annotations=None, **spec):
    return manifest(f"{GROUP}/{version}", "Sprocket", annotations=annotations, spec={"size": 1, **spec})
