"""Taking from an Operand's old objects what its new ones need and only one can have, such as a node port."""

from collections.abc import AsyncIterator, Container
from dataclasses import dataclass

from outlast.api import labels
from outlast.api.notices import Notice
from outlast.api.objects import SERVICE, WORKLOADS, GroupKind, Obj, group_kind, is_terminating, key_of, ref_of
from outlast.api.record import Entry, Revision
from outlast.decisions.updates import rivals
from outlast.kube.resources import Resource
from outlast.lifecycle.objects.delete import delete, locate
from outlast.lifecycle.site import Site
from outlast.manifests.ordering import is_kept


@dataclass(frozen=True)
class Rival:
    resource: Resource
    live: Obj
    entry: Entry
    contested: list[str]  # what it must give up, in words

    @property
    def can_stay(self) -> bool:
        """Whether it is a Service that has to give up nothing but node ports."""
        return group_kind(self.live) == SERVICE and rivals.are_node_ports(self.contested, self.live)

    @property
    def may_give_way(self) -> bool:
        return self.can_stay or not (self.entry.keep or is_kept(self.live))


async def rivals_of(site: Site, revision: Revision, desired: Obj) -> list[Rival]:
    """Find the Operand's own objects that hold something which `desired` needs, and that are to lose it."""
    kind, rendered, found = group_kind(desired), revision.by_ref(), []
    # Workloads that are rendered together are meant to run together.
    async for resource, live, entry in _own(site, rivals.rival_kinds(kind), rendered if kind in WORKLOADS else ()):
        manifest = rendered.get(ref_of(live))
        if not (manifest and rivals.contested(desired, manifest, revision.objects)):
            found.append(Rival(resource, live, entry, rivals.contested(desired, live, revision.objects)))
    return [rival for rival in found if rival.contested and rival.may_give_way]


async def dropped_autoscalers(site: Site, revision: Revision, desired: Obj) -> list[Rival]:
    """Find the autoscalers that have left the template, and would go on scaling this workload until they are pruned."""
    if revision.settled or group_kind(desired) not in WORKLOADS:
        return []
    found = [
        Rival(resource, live, entry, ["control of its replicas"])
        async for resource, live, entry in _own(site, {rivals.AUTOSCALER}, revision.by_ref())
        if rivals.scale_target(live) == ref_of(desired)
    ]
    return [rival for rival in found if rival.may_give_way]


async def _own(
    site: Site, kinds: Container[GroupKind], besides: Container[object]
) -> AsyncIterator[tuple[Resource, Obj, Entry]]:
    for ref, entry in site.record.entries().items():
        if (
            ref.group_kind in kinds
            and ref not in besides
            and (found := await locate(site, ref, entry, trust_view=True))
        ):
            yield *found, entry


async def displace(site: Site, found: list[Rival], desired: Obj) -> tuple[Notice, ...]:
    """A Service gives up only its node ports, and serves on within the cluster. Any other rival is deleted."""
    notices = []
    for rival in found:
        ref, need = ref_of(rival.live), f"{ref_of(desired)} needs {', '.join(rival.contested)}"
        if rival.can_stay:
            await _give_up_ports(site, rival, desired)
            notices.append(Notice("Displaced", f"{ref} gets another node port: {need}"))
        elif not is_terminating(rival.live):
            await delete(site, ref, rival.entry)
            notices.append(Notice("Displaced", f"{ref} is deleted first: {need}"))
    return tuple(notices)


async def _give_up_ports(site: Site, rival: Rival, desired: Obj) -> None:
    """Have the server allocate other node ports to a Service.

    It keeps a node port that an update leaves out for as long as the port keeps its name, so the port has another name
    for a moment. The Service also loses its digest, so that a revision which renders it applies it again.
    """
    resource, live, key = rival.resource, rival.live, key_of(rival.live)
    wanted, ports = {*rivals.node_ports(desired), desired["spec"].get("healthCheckNodePort")}, live["spec"]["ports"]
    freed = [
        {**port, "name": f"moving-{index}", "nodePort": 0} if port.get("nodePort", 0) in wanted else port
        for index, port in enumerate(ports)
    ]
    metadata = {"resourceVersion": live["metadata"]["resourceVersion"], "annotations": {labels.DIGEST: None}}
    moved = await site.api.patch(resource, *key, {"metadata": metadata, "spec": {"ports": freed}})
    named = [{**new, "name": old.get("name", "")} for old, new in zip(ports, moved["spec"]["ports"], strict=True)]
    await site.view.through(resource, *key, site.api.patch(resource, *key, {"spec": {"ports": named}}))
