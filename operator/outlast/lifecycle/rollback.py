"""What a failed revision goes back to."""

from outlast.api.objects import CRD, group_kind, ref_of
from outlast.api.record import Revision
from outlast.decisions.versions import is_approved
from outlast.lifecycle.installation import Installation
from outlast.lifecycle.objects.write import is_applied
from outlast.lifecycle.revise import refreshed


def is_on_trial(installation: Installation) -> bool:
    """Whether the current revision would be rolled back if it failed."""
    spec, current, previous = installation.spec, installation.record.current, installation.record.previous
    if current is None or previous is None or current.restored:
        return False
    return spec.rollback and current.reversible and is_approved(previous.version, spec.approved_versions)


async def way_back(installation: Installation, failed: Revision) -> Revision | None:
    """The last healthy revision with today's secrets, or None where that is not allowed or would change nothing."""
    previous = installation.record.previous
    if previous is None or not is_on_trial(installation):
        return None
    restored = await refreshed(installation, previous)
    # Objects may already be stored under a CRD's new schema, so a CRD stays as it is.
    crds = {}
    for obj in failed.objects:
        if group_kind(obj) == CRD and (live := await installation.find(obj)) and is_applied(obj, live):
            crds[ref_of(obj)] = obj
    restored = restored.model_copy(update={"objects": [crds.get(ref_of(obj), obj) for obj in restored.objects]})
    return None if restored.same_objects(failed) else restored
