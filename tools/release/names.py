"""What the parts of a release are called. All of it follows from the version and the image's repository."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

# Those that pip, Helm, OLM and an image's tag all accept, and put in the same order.
_VERSION = re.compile(r"(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-(alpha|beta|rc)\.(0|[1-9]\d*))?")
_WORD = r"[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*"
_REPOSITORY = re.compile(rf"([a-z0-9]+([.-]+[a-z0-9]+)*(:\d+)?/)?{_WORD}(/{_WORD})*")


class Refused(Exception):
    """Says what is wrong, and what to do."""


@dataclass(frozen=True)
class Release:
    version: str
    repository: str

    def __post_init__(self) -> None:
        if not _VERSION.fullmatch(self.version):
            raise Refused(f"the version {self.version} must look like 1.2.3 or 1.2.3-rc.1")
        if not _REPOSITORY.fullmatch(self.repository):
            raise Refused(
                f"{self.repository!r} is not an image's repository: "
                "give one like ghcr.io/example/outlast, in lower case and with no tag"
            )

    def check_tags(self, tags: Iterable[str]) -> None:
        for tag in tags:
            if tag != f"v{self.version}":
                raise Refused(
                    f"the tag {tag} differs from the version {self.version}: "
                    f"use the tag v{self.version}, or change operator/outlast/__init__.py"
                )

    def image(self, part: str = "operator") -> str:
        """`part` is operator, bundle or catalog."""
        suffix = "" if part == "operator" else f"-{part}"
        return f"{self.repository}{suffix}:{self.version}"

    def archive(self, part: str) -> str:
        return f"outlast-{self.version}-{part}-image.tar"

    @property
    def images(self) -> dict[str, str]:
        """The name of each image, by the name of its archive. Each comes after the image that it refers to."""
        return {self.archive(part): self.image(part) for part in ("operator", "bundle", "catalog")}

    @property
    def chart_archive(self) -> str:
        return f"outlast-{self.version}.tgz"

    @property
    def names_a_registry(self) -> bool:
        host, slash, _ = self.repository.partition("/")
        return bool(slash) and (host == "localhost" or "." in host or ":" in host)

    @property
    def charts(self) -> str:
        """The registry path that Helm pushes the chart to.

        Helm appends the chart's name, so without `charts` the chart could land in the image's own repository.
        """
        return f"{self.repository.rpartition('/')[0]}/charts"
