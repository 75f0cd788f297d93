"""Withdrawing a budget that hardening added, where another selects the same pods: two on one pod fail a drain."""

from functools import cache

from outlast.api.objects import BUDGET, WORKLOADS, Obj, dig, group_kind, owner_of, ref_of, selects
from outlast.api.record import Revision
from outlast.lifecycle.site import Site
from outlast.lifecycle.surroundings import is_added
from outlast.rendering.hardening.availability import pod_labels
from outlast.turns.turn import checkpoint


async def is_withdrawn(site: Site, obj: Obj, revision: Revision) -> bool:
    if group_kind(obj) != BUDGET or not is_added(obj):
        return False
    await checkpoint()
    ref = ref_of(obj)

    @cache
    def covered() -> list[dict[str, str]]:
        ours = {"matchLabels": dig(obj, "spec", "selector", "matchLabels")}
        workloads = (w for w in revision.objects if group_kind(w) in WORKLOADS and ref_of(w).namespace == ref.namespace)
        return [pods for pods in map(pod_labels, workloads) if selects(ours, pods)]

    others = (other for other in await site.around.budgets_near(ref.namespace, covered) if _is_rival(other, obj))
    return any(selects(dig(other, "spec", "selector"), pods) for other in others for pods in covered())


def _is_rival(other: Obj, added: Obj) -> bool:
    """An earlier revision's own budget of the same name is not: applying the added one changes it."""
    return ref_of(other) != ref_of(added) or owner_of(other) != owner_of(added)
