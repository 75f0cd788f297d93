"""Reading the spec of a pod, whichever kind of object holds it."""

from outlast.api.objects import POD, Obj, dig, group_kind, pod_template


def pod_spec(obj: Obj) -> Obj | None:
    """The spec of a Pod, or of the pods that a workload, Job or CronJob makes. None for any other kind."""
    spec = dig(obj if group_kind(obj) == POD else pod_template(obj), "spec")
    return spec if isinstance(spec, dict) else None


def containers_of(pod: Obj) -> tuple[Obj, ...]:
    """The init containers of a pod's spec, and then the others."""
    return (*(pod.get("initContainers") or ()), *(pod.get("containers") or ()))


def named_account(pod: Obj) -> str:
    """The ServiceAccount that a pod's spec names, in today's field or the deprecated one. Empty if it names none."""
    return pod.get("serviceAccountName") or pod.get("serviceAccount") or ""


def account_of(pod: Obj) -> str:
    """The ServiceAccount that a pod runs as."""
    return named_account(pod) or "default"
