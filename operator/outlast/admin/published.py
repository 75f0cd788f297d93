"""Reading one package's templates live, for commands, which have no cache of them."""

from dataclasses import dataclass

from outlast.api.objects import Obj
from outlast.decisions.releases import release_of
from outlast.decisions.versions import Package, Release, is_prerelease, version_key
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import SOURCES, TEMPLATES
from outlast.records.archive import content_digest


@dataclass(frozen=True)
class Published:
    package: Package
    templates: dict[str, Obj]  # by name
    sources: list[Obj]

    def of_version(self, version: str) -> list[Obj]:
        return [template for template in self.templates.values() if template["spec"]["version"] == version]

    def package_with(self, release: Release) -> Package:
        """The package as it would be with this release published, in place of any of the same version."""
        others = (each for each in self.package.releases if each.version != release.version)
        return Package(self.package.name, (release, *others))

    def before(self, version: str) -> Obj | None:
        """The template of the highest earlier version. A pre-release counts only where there is no release."""
        earlier = [r for r in self.package.releases if r.offered and version_key(r.version) < version_key(version)]
        found = [release for release in earlier if not is_prerelease(release.version)] or earlier
        return self.templates[found[0].name] if found else None


async def read_published(api: Api, package: str) -> Published:
    """Read the package's templates and sources. A refusal names the role that would allow it."""
    try:
        return await _read(api, package)
    except ApiError as error:
        if error.code != 403 or "cannot list" not in str(error):
            raise
        remedy = "to read templates you need the ClusterRole outlast-catalog-view, through a ClusterRoleBinding"
        raise ApiError(403, f"{remedy} ({error})") from error


async def _read(api: Api, package: str) -> Published:
    sources = [source for source in await api.list(SOURCES) if source["spec"]["package"] == package]
    templates = {
        template["metadata"]["name"]: template
        async for page, _ in api.pages(TEMPLATES)
        for template in page
        if template["spec"]["package"] == package
    }
    releases = (release_of(t | {"digest": content_digest(t)}, sources) for t in templates.values())
    return Published(Package(package, releases), templates, sources)
