"""Recreating Operands, and the templates that they run, from their records."""

from dataclasses import dataclass
from functools import partial

from outlast.admin.published import Published, read_published
from outlast.api import labels
from outlast.api.objects import Obj, label
from outlast.api.record import Record, Revision
from outlast.kube.client import Api
from outlast.kube.resources import OPERANDS, TEMPLATES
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

    async def create_template(self, template: Obj) -> Obj:
        return await charts.publish(self._api, template, partial(self._api.create, TEMPLATES))

    async def create_operand(self, record: Record) -> Obj:
        return await self._api.create(OPERANDS, operand_of(record))


def operand_of(record: Record) -> Obj:
    metadata: Obj = {"name": record.name, "namespace": record.namespace}
    metadata |= {part: value for part in ("labels", "annotations") if (value := getattr(record, part))}
    return {"apiVersion": labels.API_VERSION, "kind": OPERANDS.kind, "metadata": metadata, "spec": record.spec}
