"""Making sense of the API server's refusal of a rendered object."""

import re

from outlast.api import labels, objects
from outlast.api.errors import Refused
from outlast.api.objects import Obj, annotation, group_kind, ref_of
from outlast.api.record import Revision
from outlast.kube.errors import ApiError
from outlast.manifests.ordering import Stage, stage
from outlast.rendering.generated import redact

_IMMUTABLE = re.compile(
    "immutable|cannot change roleRef|may not change once set|may not be changed|updates to .* are forbidden"
    "|pod updates may not change"
)
_HOLDS_DATA = (objects.CLAIM, objects.CRD, objects.NAMESPACE, ("", "PersistentVolume"))


def _is_denial(error: ApiError) -> bool:
    return error.code == 403 and " cannot " in str(error) and "User " in str(error)


def immutable_fields(error: ApiError) -> list[str]:
    return [c.get("field", "") for c in error.causes if error.code == 422 and _IMMUTABLE.search(c.get("message", ""))]


def calls_for_replacement(obj: Obj, error: ApiError) -> bool:
    """Only if nothing else is wrong with the manifest: its replacement must not be refused in turn."""
    kind, fields = group_kind(obj), immutable_fields(error)
    # A changed Job also fails to carry the labels that the server generated for the old one.
    others = [c for c in error.causes if c.get("field") not in fields and not _about_job_labels(obj, c)]
    if not fields or others or kind in _HOLDS_DATA:
        return False
    return kind == objects.JOB or stage(kind) is Stage.CONFIGURATION or annotation(obj, labels.REPLACE) == "true"


def _about_job_labels(obj: Obj, cause: Obj) -> bool:
    generated = cause.get("field", "").startswith(("spec.template.metadata.labels", "spec.selector"))
    return generated and group_kind(obj) == objects.JOB


def refused(obj: Obj, error: ApiError, revision: Revision) -> Refused:
    ref = ref_of(obj)
    where = f"{ref} ({revision.origins[ref.id]})" if ref.id in revision.origins else str(ref)
    message = redact(f"{where}: {_why(obj, error)}", revision.sensitive)
    return Refused(message, transient=error.transient, unserved=error.unserved, denied=_is_denial(error))


def _why(obj: Obj, error: ApiError) -> str:
    kind, fields = group_kind(obj), immutable_fields(error)
    if fields and kind in _HOLDS_DATA:
        return f"{', '.join(fields)} cannot change, and a {kind[1]} is never replaced"
    if fields and len(fields) == len(error.causes):
        return f'{", ".join(fields)} cannot change; annotate it {labels.REPLACE}: "true" to have it replaced'
    if error.unserved and kind[0] == objects.SUBSCRIPTION[0]:
        return f"the cluster does not serve {kind[1]}; install OLM, the Operator Lifecycle Manager"
    if _is_denial(error):
        return f'{error}; grant it with a ClusterRole labelled {labels.AGGREGATE}: "true"'
    if kind == objects.SECRET and not error.transient and error.code != 403:  # the server may quote the data
        problems = "; ".join(f"{cause.get('field')}: {cause.get('reason')}" for cause in error.causes)
        return problems or f"the API server refused it with code {error.code}"
    return str(error)
