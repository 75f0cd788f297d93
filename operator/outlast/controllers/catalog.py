"""The OperandTemplates and TemplateSources of the cluster, by package. Manifests are fetched only when needed."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable

from outlast.api import labels
from outlast.api.limits import MIB
from outlast.api.objects import Obj, key_of, label
from outlast.api.spelling import near_names
from outlast.api.template import TemplateSpec
from outlast.controllers.departures import Departures
from outlast.decisions.releases import release_of
from outlast.decisions.versions import Package
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.informer import Informer, without_managed_fields
from outlast.kube.resources import SOURCES, TEMPLATES
from outlast.records import charts
from outlast.records.archive import content_digest
from outlast.turns.turn import holding

_BULK = ("manifests", "manifestsGzip", "parameters", "description")
_CHART_BULK = ("archive", "values")
_LOADED = 32
_LOADED_CHART_BYTES = 16 * MIB


def _summary(template: Obj) -> Obj:
    spec = {field: value for field, value in template["spec"].items() if field not in _BULK}
    if "chart" in spec:
        spec["chart"] = {field: value for field, value in spec["chart"].items() if field not in _CHART_BULK}
    metadata = dict(without_managed_fields(template)["metadata"])
    metadata["annotations"] = {
        key: value for key, value in metadata.get("annotations", {}).items() if key.startswith(labels.GROUP)
    }
    return {
        **template,
        "metadata": metadata,
        "spec": spec,
        "digest": template.get("digest") or content_digest(template),
    }


class Catalog:
    """Caches templates and sources, and calls `package_changed` or `source_changed` with the name of what changed."""

    def __init__(self, api: Api, package_changed: Callable[[str], None], source_changed: Callable[[str], None]) -> None:
        self._api = api
        self._package_changed = package_changed
        self._source_changed = source_changed
        self.template_cache = Informer(api, TEMPLATES, self._on_template, keep=_summary)
        self.source_cache = Informer(api, SOURCES, self._on_source)
        self.departures = Departures(api)
        self._templates: dict[str, dict[str, Obj]] = {}
        self._packages: dict[str, Package] = {}
        self._loaded: OrderedDict[str, TemplateSpec] = OrderedDict()
        self._loading: dict[str, asyncio.Lock] = {}

    async def start(self) -> None:
        for informer in (self.template_cache.start(), self.source_cache.start()):
            await informer.listed()

    def stop(self) -> None:
        self.template_cache.stop()
        self.source_cache.stop()

    def templates(self, package: str) -> list[Obj]:
        """List a package's templates, without manifests and with a `digest` of their content. Do not change them."""
        return list(self._templates.get(package, {}).values())

    def template(self, package: str, name: str) -> Obj:
        return self._templates[package][name]

    def latest(self, package: str, name: str) -> Obj | None:
        return self._templates.get(package, {}).get(name)

    async def through(self, template: Obj, write: Awaitable[Obj]) -> None:
        """Write a template's status, and know of it at once."""
        key, package = key_of(template), template["spec"]["package"]
        await self.template_cache.through(key, write)
        if self.latest(package, key.name):
            self._on_template(self.latest(package, key.name), self.template_cache.get(*key))

    def names(self) -> list[str]:
        """The packages that have a template."""
        return list(self._templates)

    def digests(self) -> set[str]:
        return {template["digest"] for package in self._templates.values() for template in package.values()}

    def sources(self, package: str) -> list[Obj]:
        return [source for source in self.source_cache if source["spec"]["package"] == package]

    def package(self, name: str) -> Package:
        if name not in self._templates:  # not remembered: tenants can ask for any number of names
            return Package(name, (), [self.package(near) for near in near_names(name, self._templates)])
        if name not in self._packages:
            sources = self.sources(name)
            self._packages[name] = Package(name, (release_of(template, sources) for template in self.templates(name)))
        return self._packages[name]

    async def fetch(self, summary: Obj) -> Obj:
        """The OperandTemplate, with all of its chart. Raises charts.PartMissing."""
        name = summary["metadata"]["name"]
        template = await self._api.get(TEMPLATES, "", name)
        if template is None or content_digest(template) != summary["digest"]:
            raise ApiError(409, f"OperandTemplate {name} has just changed")
        if (loaded := self._loaded.get(summary["digest"])) and loaded.chart:
            return charts.holding(template, {"archive": loaded.chart.archive})
        return await charts.joined(self._api, template)

    async def spec(self, summary: Obj) -> TemplateSpec:
        """The whole template, with its chart. Raises charts.PartMissing."""
        content = summary["digest"]
        if content not in self._loaded:
            try:
                async with holding(self._loading.setdefault(content, asyncio.Lock())):
                    if content not in self._loaded:
                        self._loaded[content] = TemplateSpec.stored((await self.fetch(summary))["spec"])
            finally:
                self._loading.pop(content, None)
        self._loaded.move_to_end(content)
        while len(self._loaded) > (_LOADED if self._chart_bytes() <= _LOADED_CHART_BYTES else 1):
            self._loaded.popitem(last=False)
        return self._loaded[content]

    def _chart_bytes(self) -> int:
        return sum(len(spec.chart.archive or "") for spec in self._loaded.values() if spec.chart)

    def _on_template(self, old: Obj | None, new: Obj | None) -> None:
        if old:
            package = old["spec"]["package"]
            old = self._templates[package].pop(old["metadata"]["name"])  # the informer's may be of our own write
            if not self._templates[package]:
                del self._templates[package]
            is_offer_changed = new is None or new["spec"].get("withdrawn") != old["spec"].get("withdrawn")
            if is_offer_changed and (source := label(old, labels.SOURCE)):
                self._source_changed(source)
        if new:
            self._templates.setdefault(new["spec"]["package"], {})[new["metadata"]["name"]] = new
        if _terms(old) != _terms(new):
            self.departures.note(old, new)
            self._invalidate(old, new)

    def _on_source(self, old: Obj | None, new: Obj | None) -> None:
        if _terms(old) != _terms(new):
            self._invalidate(old, new)
            for name in {source["metadata"]["name"] for source in (old, new) if source}:
                self._source_changed(name)

    def _invalidate(self, old: Obj | None, new: Obj | None) -> None:
        for package in {obj["spec"]["package"] for obj in (old, new) if obj}:
            self._packages.pop(package, None)
            self._package_changed(package)


def _terms(obj: Obj | None) -> list[object] | None:
    """Return the fields that show a change by someone else. The status is left out, since we write it."""
    return [obj["metadata"].get(key) for key in ("uid", "generation", "labels", "annotations")] if obj else None
