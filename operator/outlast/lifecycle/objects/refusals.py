"""Making sense of the API server's refusal of a rendered object."""

import re

from outlast.api import labels, objects
from outlast.api.errors import Refused
from outlast.api.objects import Obj, group_kind, ref_of
from outlast.api.record import Record, Revision
from outlast.decisions.operand import lingering
from outlast.decisions.updates.replacement import HOLDS_DATA
from outlast.kube.errors import ApiError
from outlast.rendering.generated import redact_message

_IMMUTABLE = re.compile(
    "immutable|cannot change roleRef|may not change once set|may not be changed|updates to .* are forbidden"
    "|pod updates may not change|can not be less than"
)


def _is_denial(error: ApiError) -> bool:
    return error.code == 403 and " cannot " in str(error) and "User " in str(error)


class Unchangeable(ApiError):
    """The object cannot be updated to a manifest that would be accepted for a new one."""

    def __init__(self, fields: list[str]) -> None:
        super().__init__(422, f"{', '.join(fields)} cannot change")
        self.fields = fields


def refused_fields(error: ApiError) -> list[str]:
    """The fields that validation objects to. There are none in a refusal by a policy, a quota or RBAC."""
    fields = [cause.get("field", "") for cause in error.causes] if error.code == 422 else []
    return list(dict.fromkeys(fields)) if all(fields) else []


def says_immutable(obj: Obj, error: ApiError) -> bool:
    """Whether, to judge by its words, the server objects only to the change. This is for when no dry run can tell."""
    fields = [c.get("field") for c in error.causes if error.code == 422 and _IMMUTABLE.search(c.get("message", ""))]
    # A changed Job also fails to carry the labels that the server generated for the old one.
    return bool(fields) and all(c.get("field") in fields or _about_job_labels(obj, c) for c in error.causes)


def _about_job_labels(obj: Obj, cause: Obj) -> bool:
    generated = cause.get("field", "").startswith(("spec.template.metadata.labels", "spec.selector"))
    return generated and group_kind(obj) == objects.JOB


def refused(obj: Obj, error: ApiError, revision: Revision, record: Record) -> Refused:
    """The server may quote the manifest, or what the live object still has from another revision."""
    ref = ref_of(obj)
    where = f"{ref} ({revision.origins[ref.id]})" if ref.id in revision.origins else str(ref)
    message = redact_message(f"{where}: {_why(obj, error)}", {*revision.sensitive, *lingering.all_secrets(record)})
    return Refused(
        message,
        transient=error.transient,
        unserved=error.unserved,
        denied=_is_denial(error),
        unchangeable=isinstance(error, Unchangeable),
    )


def _why(obj: Obj, error: ApiError) -> str:
    kind = group_kind(obj)
    if isinstance(error, Unchangeable) and kind in HOLDS_DATA:
        return f"{error}, and a {kind[1]} is never replaced; keep what it has now, or move its data to a new one"
    if isinstance(error, Unchangeable):
        return f'{error}; annotate it {labels.REPLACE}: "true" to have it replaced'
    if kind == objects.CRD and any(field.startswith("status.storedVersions") for field in refused_fields(error)):
        return f"{error}; keep that version, or migrate its objects and then take it out of status.storedVersions"
    if kind == objects.SERVICE and "already allocated" in str(error):
        return f"{error}; choose another, or free it in the Service that has it"
    if kind == objects.CLAIM and "can be resized" in str(error):
        return f"spec.resources.requests.storage cannot change; keep its size, or let its class expand volumes: {error}"
    if error.unserved and kind[0] == objects.SUBSCRIPTION[0]:
        return f"the cluster does not serve {kind[1]}; install OLM, the Operator Lifecycle Manager"
    if _is_denial(error):
        return f'{error}; grant it with a ClusterRole labelled {labels.AGGREGATE}: "true"'
    if kind == objects.SECRET and not error.transient and error.code != 403:  # the server may quote the data
        problems = "; ".join(f"{cause.get('field')}: {cause.get('reason')}" for cause in error.causes)
        return problems or f"the API server refused it with code {error.code}"
    return str(error)
