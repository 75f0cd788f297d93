"""Whether a live object is the Operand's, or may become so."""

from outlast.api import labels
from outlast.api.errors import AwaitsHandover, OwnershipConflict
from outlast.api.objects import (
    CRD,
    Obj,
    annotation,
    controller_of,
    group_kind,
    helm_release_of,
    label,
    owner_of,
    ref_of,
)
from outlast.decisions import crds
from outlast.decisions.adoption.guards import is_vouched
from outlast.decisions.adoption.writers import is_in_doubt
from outlast.decisions.ownership import holds, is_sealed, was_labelled_by_outlast
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.lifecycle.site import Site


def is_ours(site: Site, live: Obj) -> bool:
    was_seen_labelled = site.view.last_owner(live["metadata"]["uid"]) == site.key
    return holds(site.record, live, was_seen_labelled=was_seen_labelled)


def _is_left_by_neighbour(site: Site, live: Obj) -> bool:
    """Whether another Operand of this namespace has let it go.

    That holds outside the namespace too: an Operand with the other's name would get the object as well.
    """
    owner = owner_of(live)
    if owner is None or owner == site.key or owner.namespace != site.key.namespace or label(live, labels.COMPONENT):
        return False
    is_free = not controller_of(live) and ref_of(live).namespace != labels.STATE_NAMESPACE
    return is_free and site.around.has_let_go(owner, live)


def _has_left_us(site: Site, live: Obj) -> bool:
    """The same, where the labels can be believed. Otherwise the object is like any other that exists already."""
    return was_labelled_by_outlast(live, as_hook=True) and _is_left_by_neighbour(site, live)


def _is_meant_for_us(site: Site, live: Obj) -> bool:
    """Whether someone who may write the object has said so."""
    is_offered = annotation(live, labels.ADOPTABLE_BY) == str(site.key)
    return is_offered or helm_release_of(live) == site.key or site.around.is_offered(live)


def _why_not_permitted(site: Site, live: Obj, state: str) -> str | None:
    if not site.spec.adopt:
        return f"{state}; set spec.adopt to take it over"
    refusal = site.permit.why_not(ref_of(live)) if site.permit else ""
    return f"{state}, and is not adopted: {refusal}" if refusal else None


def why_not_adopted(site: Site, live: Obj) -> str | None:
    if _has_left_us(site, live):
        return _why_not_permitted(site, live, f"was left by Operand {owner_of(live)}")
    is_offered = annotation(live, labels.ADOPTABLE_BY) == str(site.key)
    is_crd = group_kind(live) == CRD  # it outlives its Operand, so it can be handed on to one that shares it
    owner = owner_of(live)
    if owner not in (None, site.key) and not (is_crd and is_offered) and not _is_left_by_neighbour(site, live):
        return f"belongs to Operand {owner}" + (", whose schema for it differs" if is_crd else "")
    if controller := controller_of(live):
        return f"is controlled by {controller['kind']} {controller['name']}"
    if label(live, labels.COMPONENT) or ref_of(live).namespace == labels.STATE_NAMESPACE:
        return "belongs to outlast itself"
    # Only a privileged template renders outside the namespace, and even it needs someone's word on the object.
    release = helm_release_of(live)
    is_outside = ref_of(live).namespace != site.key.namespace
    if is_outside and not _is_meant_for_us(site, live):
        state = f"belongs to the Helm release {release}" if release else "exists already"
        return (
            f"{state}; outside the Operand's own namespace, an administrator must first annotate it with "
            f"{labels.ADOPTABLE_BY}={site.key}"
        )
    if owner == site.key and is_sealed(live):
        return _why_not_permitted(site, live, "was kept by an Operand with spec.adopt")
    unrecorded = ", with this Operand's labels but unknown to its record" if owner == site.key else ""
    return _why_not_permitted(site, live, f"exists already{unrecorded}")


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
        may_come = site.spec.adopt and owner is not None and owner != site.key and owner.namespace == site.key.namespace
        may_come = may_come and not _is_left_by_neighbour(site, live)
        raise (AwaitsHandover if may_come else OwnershipConflict)(f"{ref_of(live)} {why}")
    return True


async def may_adopt(site: Site, resource: Resource, live: Obj) -> bool:
    """As `must_adopt`, for whoever is about to write: it also asks about the kinds that `edit` may not cover."""
    if not must_adopt(site, live):
        return False
    ref = ref_of(live)
    if is_vouched(resource.group, resource.plural) or _is_meant_for_us(site, live) or _has_left_us(site, live):
        return True
    try:
        rights = await site.around.rights(site.key.namespace)
    except ApiError as error:
        if error.code == 403 and site.permit is None:  # a command cannot tell, and the operator will
            return True
        raise
    if is_in_doubt(rights, resource.group, resource.plural, ref.name):
        raise OwnershipConflict(
            f"{ref} exists already, and not everyone who may set spec.adopt here may patch and delete it; someone who "
            f"may must first annotate it with {labels.ADOPTABLE_BY}={site.key}"
        )
    return True
