"""Reading Kubernetes objects, which stay plain dicts."""

import hashlib
from typing import Any, NamedTuple

import orjson

from outlast.api import labels, limits

Obj = dict[str, Any]
GroupKind = tuple[str, str]

DEPLOYMENT = ("apps", "Deployment")
STATEFUL_SET = ("apps", "StatefulSet")
DAEMON_SET = ("apps", "DaemonSet")
JOB = ("batch", "Job")
CRON_JOB = ("batch", "CronJob")
POD = ("", "Pod")
SECRET = ("", "Secret")
CONFIG_MAP = ("", "ConfigMap")
SERVICE = ("", "Service")
SERVICE_ACCOUNT = ("", "ServiceAccount")
CLAIM = ("", "PersistentVolumeClaim")
NAMESPACE = ("", "Namespace")
BUDGET = ("policy", "PodDisruptionBudget")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
API_SERVICE = ("apiregistration.k8s.io", "APIService")
SUBSCRIPTION = ("operators.coreos.com", "Subscription")

WORKLOADS = frozenset({DEPLOYMENT, STATEFUL_SET, DAEMON_SET})
WITH_PODS = WORKLOADS | {JOB, CRON_JOB, POD}  # every kind that runs containers
ROLES = frozenset(("rbac.authorization.k8s.io", kind) for kind in ("Role", "ClusterRole"))
BINDINGS = frozenset(("rbac.authorization.k8s.io", kind) for kind in ("RoleBinding", "ClusterRoleBinding"))
WEBHOOKS = frozenset(
    ("admissionregistration.k8s.io", f"{kind}WebhookConfiguration") for kind in ("Mutating", "Validating")
)
# The API server calls into the operand through these, so they come last and go first.
EXTENSIONS = WEBHOOKS | {API_SERVICE}


class Key(NamedTuple):
    """Names an Operand."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Ref(NamedTuple):
    """Names an object, whatever its API version. The namespace of a cluster-scoped object is empty."""

    group: str
    kind: str
    namespace: str
    name: str

    @property
    def group_kind(self) -> GroupKind:
        return self.group, self.kind

    @property
    def id(self) -> str:
        """The form for keys of stored maps."""
        return "/".join(self)

    @classmethod
    def from_id(cls, id: str) -> "Ref":
        return cls(*id.split("/", 3))

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


def as_shown(obj: Obj) -> Obj:
    """A shallow copy without managedFields, as kubectl shows an object."""
    return {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if key != "managedFields"}}


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def group_kind(obj: Obj) -> GroupKind:
    return group_of(obj["apiVersion"]), obj["kind"]


def ref_of(obj: Obj) -> Ref:
    metadata = obj["metadata"]
    return Ref(group_of(obj["apiVersion"]), obj["kind"], metadata.get("namespace", ""), metadata["name"])


def key_of(operand: Obj) -> Key:
    return Key(operand["metadata"].get("namespace", ""), operand["metadata"]["name"])


def dig(obj: Any, *path: str) -> Any:
    """The value under nested keys, or None where any is missing."""
    for key in path:
        if not isinstance(obj, dict):
            return None
        obj = obj.get(key)
    return obj


def label(obj: Obj, key: str) -> str | None:
    value: str | None = (obj["metadata"].get("labels") or {}).get(key)
    return value


def annotation(obj: Obj, key: str) -> str | None:
    value: str | None = (obj["metadata"].get("annotations") or {}).get(key)
    return value


def owner_of(obj: Obj) -> Key | None:
    name, namespace = label(obj, labels.OPERAND), label(obj, labels.NAMESPACE)
    return Key(namespace, name) if name and namespace else None


def controller_of(obj: Obj) -> Obj | None:
    """The owner reference of the controller that made the object, and may have copied its own labels to it."""
    return next((owner for owner in obj["metadata"].get("ownerReferences", ()) if owner.get("controller")), None)


def requested_at(operand: Obj) -> str | None:
    """An Operand's request for a pass, cut short, since its status, its record and the fleet each keep a copy."""
    token = annotation(operand, labels.REQUESTED_AT)
    return token and token[: limits.REQUEST_CHARS]


def helm_release_of(obj: Obj) -> Key | None:
    """The Helm release that an object's annotations give it to."""
    namespace, name = (annotation(obj, key) for key in labels.HELM_RELEASE)
    return Key(namespace, name) if namespace and name else None


def is_terminating(obj: Obj) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def has_finalizer(obj: Obj) -> bool:
    return labels.FINALIZER in obj["metadata"].get("finalizers", ())


def condition_of(obj: Obj, type: str) -> Obj | None:
    conditions = dig(obj, "status", "conditions")
    if not isinstance(conditions, list):
        return None
    return next((c for c in conditions if isinstance(c, dict) and c.get("type") == type), None)


def pod_template(obj: Obj) -> Obj | None:
    """The pod template of a workload, Job or CronJob."""
    kind = group_kind(obj)
    if kind in WORKLOADS or kind == JOB:
        template = dig(obj, "spec", "template")
    else:
        template = dig(obj, "spec", "jobTemplate", "spec", "template") if kind == CRON_JOB else None
    return template if isinstance(template, dict) else None


def selects(selector: Obj | None, pod_labels: dict[str, str]) -> bool:
    """Whether a LabelSelector matches. A missing selector matches nothing; an empty one matches all."""
    if selector is None:
        return False
    if any(pod_labels.get(key) != value for key, value in (selector.get("matchLabels") or {}).items()):
        return False
    for term in selector.get("matchExpressions") or ():
        operator, key = term["operator"], term["key"]
        found = key in pod_labels if operator.endswith(("Exists", "Exist")) else pod_labels.get(key) in term["values"]
        if found != (operator in ("In", "Exists")):
            return False
    return True


def selector_query(selector: Obj) -> str:
    """A LabelSelector in the form of the `labelSelector` parameter."""
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for term in selector.get("matchExpressions") or ():
        key, values = term["key"], ",".join(term.get("values") or ())
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(term["operator"], f"!{key}"))
    return ",".join(terms)


def digest(value: Any) -> str:
    """A short hash of JSON data. Records and annotations hold it, so it must never change."""
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:24]


def clone(obj: Obj) -> Obj:
    copy: Obj = orjson.loads(orjson.dumps(obj))
    return copy
