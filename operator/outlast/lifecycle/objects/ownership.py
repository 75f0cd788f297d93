"""Whose a live object is."""

from outlast.api import labels
from outlast.api.errors import AwaitsHandover, OwnershipConflict
from outlast.api.objects import CRD, Obj, annotation, group_kind, helm_release_of, label, owner_of, ref_of
from outlast.decisions import crds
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
    is_offered = annotation(live, labels.ADOPTABLE_BY) == str(site.key)
    is_crd = group_kind(live) == CRD  # it outlives its Operand, so it can be handed on to one that shares it
    if (owner := owner_of(live)) and not (is_crd and is_offered):
        return f"belongs to Operand {owner}" + (", whose schema for it differs" if is_crd else "")
    if controller:
        return f"is controlled by {controller['kind']} {controller['name']}"
    if label(live, labels.COMPONENT) or ref_of(live).namespace == labels.STATE_NAMESPACE:
        return "belongs to outlast itself"
    # Only a privileged template renders outside the namespace, and even it needs someone's word on the object.
    release = helm_release_of(live)
    is_outside = ref_of(live).namespace != site.key.namespace
    if is_outside and not (is_offered or release == site.key or site.around.is_offered(live)):
        state = f"belongs to the Helm release {release}" if release else "exists already"
        return (
            f"{state}; outside the Operand's own namespace, an administrator must first annotate it with "
            f"{labels.ADOPTABLE_BY}={site.key}"
        )
    return None if site.spec.adopt else "exists already; set spec.adopt to take it over"


def is_shared(site: Site, desired: Obj, live: Obj | None) -> bool:
    """Whether this is another Operand's CRD that will do as it is, so that ours neither writes nor deletes it.

    It must have the same schema. Once it has been shared, its owner may move ahead or be ejected, as long as it
    serves our versions.
    """
    if live is None or group_kind(live) != CRD or is_ours(site, live) or not why_not_adopted(site, live):
        return False
    healthy = site.record.healthy
    before = healthy.by_ref().get(ref_of(desired)) if healthy else None
    if before and before["spec"] == desired["spec"]:
        return crds.serves_all(live, desired)
    return owner_of(live) is not None and crds.same_schema(desired, live)


def must_adopt(site: Site, live: Obj) -> bool:
    """False if it is ours already. Raises if it can never be."""
    if is_ours(site, live):
        return False
    if why := why_not_adopted(site, live):
        owner = owner_of(live)
        may_come = site.spec.adopt and owner is not None and owner.namespace == site.key.namespace
        raise (AwaitsHandover if may_come else OwnershipConflict)(f"{ref_of(live)} {why}")
    return True
