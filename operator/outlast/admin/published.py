"""Reading one package's templates live, for commands, which have no catalog."""

from dataclasses import dataclass

from outlast.api import labels
from outlast.api.objects import Obj, annotation, dig, label
from outlast.api.source import key_fingerprint
from outlast.decisions.versions import Package, Release
from outlast.kube.client import Api
from outlast.kube.resources import SOURCES, TEMPLATES


@dataclass(frozen=True)
class Published:
    package: Package
    templates: dict[str, Obj]  # by name
    sources: list[Obj]

    def of_version(self, version: str) -> list[Obj]:
        return [template for template in self.templates.values() if template["spec"]["version"] == version]


async def read_published(api: Api, package: str) -> Published:
    sources = [source for source in await api.list(SOURCES) if source["spec"]["package"] == package]
    templates = {
        template["metadata"]["name"]: template
        async for page, _ in api.pages(TEMPLATES)
        for template in page
        if template["spec"]["package"] == package
    }
    return Published(Package(package, (release_of(t, sources) for t in templates.values())), templates, sources)


def release_of(template: Obj, sources: list[Obj]) -> Release:
    """`sources` are the TemplateSources of its package."""
    spec = template["spec"]
    allowed = spec.get("allowedNamespaces")
    return Release(
        name=template["metadata"]["name"],
        version=spec["version"],
        allowed=None if allowed is None else tuple(allowed),
        privileged=bool(spec.get("clusterScoped") or spec.get("targetNamespaces")),
        offered=any(_vouches_for(source, template) for source in sources) if sources else not _refused(template),
    )


def _refused(template: Obj) -> bool:
    """It failed its last verification, which deleting its source must not undo."""
    return bool(annotation(template, labels.VERIFIED_WITH)) and not annotation(template, labels.VERIFIED_BY)


def _vouches_for(source: Obj, template: Obj) -> bool:
    """A change of keys takes effect here at once, whether or not the registry can be reached."""
    keys = dig(source, "spec", "verify", "publicKeys")
    verified = not keys or annotation(template, labels.VERIFIED_BY) in set(map(key_fingerprint, keys))
    return label(template, labels.SOURCE) == source["metadata"]["name"] and verified
