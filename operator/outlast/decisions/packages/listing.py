"""Putting a package's versions into one object of bounded size."""

import orjson

from outlast.api import limits
from outlast.api.objects import digest
from outlast.api.package import Interface, PackageSpec, PackageVersion
from outlast.decisions.versions import Release, is_prerelease

NO_ROOM = "the OperandPackage has room only for higher versions"


class Listing:
    """Builds an OperandPackage's spec. Add the versions from the highest down."""

    def __init__(self) -> None:
        self._versions: list[PackageVersion] = []
        self._holders: dict[str, str] = {}  # by the digest of an interface: that of the first template to have it
        self._room = limits.PACKAGE_BYTES

    @property
    def is_full(self) -> bool:
        return self._room < 0 or len(self._versions) >= limits.PACKAGE_VERSIONS

    def add(self, release: Release, template_digest: str, interface: Interface | str) -> None:
        """Add a version. A text in place of the interface says why there is none."""
        everywhere = () if release.privileged else ("*",)
        entry = PackageVersion(
            version=release.version,
            digest=template_digest,
            allowed_namespaces=list(everywhere if release.allowed is None else release.allowed),
            offered=release.offered,
        )
        self._versions.append(entry.model_copy(update=self._details(template_digest, interface)))

    def _details(self, template_digest: str, interface: Interface | str) -> dict[str, object]:
        if isinstance(interface, str):
            return {"omitted": interface}
        if holder := self._holders.get(content := digest(wire := interface.wire())):
            return {"same_as": holder}
        self._room -= len(orjson.dumps(wire))
        if self._room < 0:
            return {"omitted": NO_ROOM if self._holders else "its parameters and values are too large"}
        self._holders[content] = template_digest
        return {"interface": interface}

    def spec(self) -> PackageSpec:
        releases = (each.version for each in self._versions if each.offered and not is_prerelease(each.version))
        return PackageSpec(latest_version=next(releases, None), versions=self._versions)
