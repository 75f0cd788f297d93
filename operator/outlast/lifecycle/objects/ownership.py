"""Whose a live object is."""

from outlast.api import labels
from outlast.api.errors import AwaitsHandover, OwnershipConflict
from outlast.api.objects import Obj, annotation, label, owner_of, ref_of
from outlast.lifecycle.site import Site


def is_ours(site: Site, live: Obj) -> bool:
    """By its labels or, where they were stripped, by evidence. The inventory is none: it also lists mere intentions."""
    if owner := owner_of(live):
        return owner == site.key
    if site.view.last_owner(live["metadata"]["uid"]) == site.key:
        return True
    stamp = annotation(live, labels.DIGEST)  # it covers the owner's labels, so no other Operand's can equal it
    revisions = site.record.revisions
    return stamp is not None and any(stamp == annotation(obj, labels.DIGEST) for r in revisions for obj in r.objects)


def _is_left_by_neighbour(site: Site, live: Obj) -> bool:
    """Whether another Operand of this namespace has let it go.

    That holds outside the namespace too: an Operand with the other's name would get the object as well.
    """
    owner, metadata = owner_of(live), live["metadata"]
    if owner is None or owner == site.key or owner.namespace != site.key.namespace or label(live, labels.COMPONENT):
        return False
    is_copy = any(ref.get("controller") for ref in metadata.get("ownerReferences", ()))
    return not is_copy and metadata.get("namespace") != labels.STATE_NAMESPACE and site.around.has_let_go(owner, live)


def why_not_adopted(site: Site, live: Obj) -> str | None:
    if _is_left_by_neighbour(site, live):
        return None if site.spec.adopt else f"was left by Operand {owner_of(live)}; set spec.adopt to take it over"
    controller = next((ref for ref in live["metadata"].get("ownerReferences", ()) if ref.get("controller")), None)
    if owner := owner_of(live):
        return f"belongs to Operand {owner}"
    if controller:
        return f"is controlled by {controller['kind']} {controller['name']}"
    if label(live, labels.COMPONENT) or ref_of(live).namespace == labels.STATE_NAMESPACE:
        return "belongs to outlast itself"
    if ref_of(live).namespace != site.key.namespace:
        return "exists already, and only objects in the Operand's own namespace can be adopted"
    return None if site.spec.adopt else "exists already; set spec.adopt to take it over"


def must_adopt(site: Site, live: Obj) -> bool:
    """False if it is ours already. Raises if it can never be."""
    if is_ours(site, live):
        return False
    if why := why_not_adopted(site, live):
        owner = owner_of(live)
        may_come = site.spec.adopt and owner is not None and owner.namespace == site.key.namespace
        raise (AwaitsHandover if may_come else OwnershipConflict)(f"{ref_of(live)} {why}")
    return True
