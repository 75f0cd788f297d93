"""Recreating Operands, and the templates and policies that they run with, from their records."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from outlast.admin.policies import ClusterPolicies, read_policies
from outlast.admin.published import Published, read_published
from outlast.api import labels
from outlast.api.objects import Obj, dig, label
from outlast.api.record import PolicyCopy, Record, Revision, Shape
from outlast.api.times import epoch_of
from outlast.decisions.policies.policy import SHAPING
from outlast.kube.client import Api
from outlast.kube.resources import CRDS, OPERANDS, POLICIES, TEMPLATES
from outlast.records import charts
from outlast.records.archive import archived, content_digest


@dataclass(frozen=True)
class Needs:
    """What an Operand lacks before it can be recreated."""

    templates: list[Obj]
    warnings: list[str]


class Restorer:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._published: dict[str, Published] = {}
        self._provided: set[tuple[str, str]] = set()

    async def needs(self, record: Record) -> Needs:
        """Find what must be put back before the record's Operand can be.

        A template that several records need is named for the first. Raises blobs.Unreadable.
        """
        package, needs = record.spec["package"], Needs([], [])
        if package not in self._published:
            self._published[package] = await read_published(self._api, package)
        for revision in record.revisions:
            if (package, revision.version) not in self._provided:
                await self._provide(self._published[package], revision, needs)
                self._provided.add((package, revision.version))
        return needs

    async def _provide(self, published: Published, revision: Revision, needs: Needs) -> None:
        title = f"{published.package.name} {revision.version}"
        if present := published.of_version(revision.version):
            if revision.template and revision.template not in map(content_digest, present):
                needs.warnings.append(f"{title} on the cluster differs from the one that is running; pods may restart")
        elif template := await archived(self._api, revision.template):
            needs.templates.append(template)
            if (source := label(template, labels.SOURCE)) and not published.sources:
                needs.warnings.append(f"{title} came from TemplateSource {source}; apply that again for new releases")
        else:
            needs.warnings.append(f"there is no copy of {title}; its objects are repaired until you publish it again")

    async def policies(self, records: Iterable[Record]) -> tuple[list[Obj], list[str]]:
        """The policies of these records that the cluster lacks, and warnings.

        Each has the latest shape that is in force anywhere, so that putting it back begins no new rollout.
        """
        copies: dict[str, PolicyCopy] = {}
        shapes: dict[str, Shape] = {}
        for record in records:
            for name, copy in record.policies.items():
                copies[name] = max(copy, copies.get(name, copy), key=lambda c: (c.created, c.generation, c.deleted))
            for shape in record.current.policies if record.current else ():
                shapes[shape.name] = max(shape, shapes.get(shape.name, shape), key=lambda each: each.edition)
        present = (await read_policies(self._api)).present if copies else {}
        missing, warnings = [], []
        for name, copy in sorted(copies.items()):
            if name in present or copy.deleted:
                continue
            if await self._would_spread(name, copy):
                warnings.append(
                    f"OperandPolicy {name} was deleted and is not restored; pods that it shaped may restart"
                )
                continue
            in_force = shapes[name].spec if name in shapes else {}
            if in_force != {part: copy.spec[part] for part in SHAPING if copy.spec.get(part)}:
                warnings.append(f"OperandPolicy {name} had a change that none of these Operands has; apply that again")
            spec = {part: value for part, value in copy.spec.items() if part not in SHAPING} | in_force
            metadata = {"name": name, **({"annotations": {labels.REQUESTED_AT: copy.token}} if copy.token else {})}
            missing.append(
                {"apiVersion": labels.API_VERSION, "kind": POLICIES.kind, "metadata": metadata, "spec": spec}
            )
        return missing, warnings

    async def _would_spread(self, name: str, copy: PolicyCopy) -> bool:
        """Whether the policy was deleted while its CRD stayed, and would now reach Operands that do without it."""
        crd = await self._api.get(CRDS, "", f"{POLICIES.plural}.{labels.GROUP}", metadata_only=True)
        if crd is None or epoch_of(crd["metadata"]["creationTimestamp"]) > copy.created:
            return False
        known = ClusterPolicies().supposing({"metadata": {"name": name}, "spec": copy.spec})
        for operand in await self._api.list(OPERANDS):
            namespace = operand["metadata"]["namespace"]
            if name not in (dig(operand, "status", "policies") or ()):
                namespace_labels = await known.labels_of(self._api, namespace)
                if known.present[name].matches(operand["spec"]["package"], namespace, namespace_labels):
                    return True
        return False

    async def create_policy(self, policy: Obj) -> Obj:
        return await self._api.create(POLICIES, policy)

    async def create_template(self, template: Obj) -> Obj:
        return await charts.publish(self._api, template, partial(self._api.create, TEMPLATES))

    async def create_operand(self, record: Record) -> Obj:
        return await self._api.create(OPERANDS, operand_of(record))


def operand_of(record: Record) -> Obj:
    metadata: Obj = {"name": record.name, "namespace": record.namespace}
    metadata |= {part: value for part in ("labels", "annotations") if (value := getattr(record, part))}
    return {"apiVersion": labels.API_VERSION, "kind": OPERANDS.kind, "metadata": metadata, "spec": record.spec}
