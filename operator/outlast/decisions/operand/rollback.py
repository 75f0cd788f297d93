"""What is said of a rollback. It claims that the old version runs as before only while that is so."""

import re
from collections.abc import Iterable

from outlast.api import labels
from outlast.api.objects import CRD, Obj, Ref, annotation, ref_of
from outlast.api.record import Revision

_RECORDED = re.compile(r"(.*?) was rolled back, and \S+ runs as before: (.*)", re.DOTALL)
_NAMED = 3
_DETAIL = 240  # characters, so that the cause, which comes last, still fits into a message


def recorded(failed: Revision, restored: Revision, cause: str) -> str:
    """The form that a record holds, which is what `account` says once all has gone well."""
    what = f"version {failed.version}" if failed.version != restored.version else f"revision {failed.number}"
    return f"{what} was rolled back, and {restored.version} runs as before: {cause}"


def account(message: str, current: Revision, problem: str | None) -> str:
    """The recorded message as it is true today. `problem` is what keeps the current revision from being healthy."""
    parts = _RECORDED.fullmatch(message)
    if parts is None:
        return message
    what, cause = parts.groups()
    if not (current.stayed or problem):
        return f"{what} was rolled back, and {current.version} runs as before: {cause}"
    reservations = [_cut(why) for why in list(current.stayed.values())[:_NAMED]]
    if len(current.stayed) > _NAMED:
        reservations.append(f"{len(current.stayed) - _NAMED} more could not go back")
    if problem:
        state = "is no longer healthy" if current.settled else "has yet to become healthy"
        reservations.append(f"{current.version} {state} ({_cut(problem)})")
    return f"{what} was rolled back to {current.version}, but {', and '.join(reservations)}. It failed because: {cause}"


def stays(ref: Ref, why: str) -> str:
    """An entry of `Revision.stayed`. `why` may begin with the object's name, as a refusal does."""
    return f"{ref} could not go back ({re.sub(rf'^{re.escape(str(ref))}( [(].*?[)])?: ', '', why)})"


def is_partial(revision: Revision) -> bool:
    """Whether the API server kept an object from going back, so that it differs from what its inputs render."""
    return any(Ref.from_id(id).group_kind != CRD for id in revision.stayed)


def _cut(text: str) -> str:
    return text if len(text) <= _DETAIL else f"{text[: _DETAIL - 3]}..."


def with_crds_of(applied: Iterable[Obj], earlier: Revision) -> Revision:
    """Objects may already be stored under a CRD's new schema, so going back leaves a CRD as it is."""
    crds = {ref: obj for obj in applied if (ref := ref_of(obj)).group_kind == CRD}
    stayed = {
        ref.id: stays(ref, "a CRD never does")
        for ref, obj in earlier.by_ref().items()
        if ref in crds and annotation(obj, labels.DIGEST) != annotation(crds[ref], labels.DIGEST)
    }
    return earlier.but(objects=[crds.get(ref_of(obj), obj) for obj in earlier.objects], stayed=earlier.stayed | stayed)
