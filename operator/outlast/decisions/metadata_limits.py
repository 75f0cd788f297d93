"""The ValidatingAdmissionPolicy that bounds an Operand's metadata, which a CRD's schema cannot do.

The API server tracks each label and annotation as a field, and one watch announces the Operands of all namespaces. So
an Operand with thousands delays the others' events even if the operator refuses it, and must not be stored at all.
"""

from outlast.api import labels, limits
from outlast.api.objects import Obj
from outlast.decisions.guarding import IS_TRUSTED, NEW, OLD, bound, matching

NAME = "outlast-metadata"
_PARTS = ("labels", "annotations", "finalizers", "ownerReferences")


def metadata_guard() -> list[Obj]:
    """The policy and its binding. An Operand that is past a limit already can be edited, but gets no further entry."""
    rule = {"apiGroups": [labels.GROUP], "apiVersions": ["*"], "resources": ["operands"], "scope": "Namespaced"}
    is_past = "||".join(map(_grows_past_the_limit, _PARTS))
    policy = {
        "failurePolicy": "Ignore",
        "matchConstraints": matching({**rule, "operations": ["CREATE", "UPDATE"]}),
        "matchConditions": [{"name": "past", "expression": f"({is_past})&&!{IS_TRUSTED}"}],
        "validations": [
            {
                "expression": f"!({_grows_past_the_limit(part)})",
                "message": f"metadata.{part}: an Operand may have at most {limits.METADATA_ENTRIES} entries here",
                "reason": "Invalid",
            }
            for part in _PARTS
        ],
    }
    return bound(NAME, policy)


def _grows_past_the_limit(part: str) -> str:
    new, old = (f"(has({obj}.metadata.{part})?size({obj}.metadata.{part}):0)" for obj in (NEW, OLD))
    return f"{new}>{limits.METADATA_ENTRIES}&&(oldObject==null||{new}>{old})"
