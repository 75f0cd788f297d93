"""What a chart's Chart.yaml says, and the package and version that follow from it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from outlast.api import limits
from outlast.api.base import SEMVER
from outlast.api.errors import InvalidTemplate, OutlastError
from outlast.api.objects import Obj
from outlast.manifests.files import decode
from outlast.manifests.parser import Duplicates, parse
from outlast.manifests.scalars import as_text
from outlast.manifests.tree import TextError
from outlast.rendering.chart_archive import CHART_FILE

_REQUIREMENTS = "requirements.yaml"  # where a chart of apiVersion v1 lists its dependencies
_LOOSE_VERSION = re.compile(r"v?([0-9]{1,20})(?:\.([0-9]{1,20}))?(?:\.([0-9]{1,20}))?([-+].*)?")


class Dependency(NamedTuple):
    name: str
    version: str
    repository: str


@dataclass(frozen=True)
class Metadata:
    name: str
    version: str
    description: str
    is_library: bool
    dependencies: tuple[Dependency, ...]


def read_metadata(files: Mapping[str, bytes], within: str = "") -> Metadata:
    """Read and check Chart.yaml. `within` is the folder of a subchart, for messages."""
    file = within + CHART_FILE
    fields = read_mapping(files[CHART_FILE], file)
    name, version = _text(fields, "name"), _text(fields, "version")
    if not name or len(name) > 253 or not name.isprintable() or "/" in name or "\\" in name or name in (".", ".."):
        raise InvalidTemplate(f"{file}: name must be the chart's name, and no path")
    if semver_of(version) is None:
        raise InvalidTemplate(f"{file}: version must be a SemVer version, such as 1.2.0; got {version[:128]!r}")
    older = read_mapping(files[_REQUIREMENTS], within + _REQUIREMENTS) if _REQUIREMENTS in files else {}
    listed = older.get("dependencies") or fields.get("dependencies") or []
    if not isinstance(listed, list) or not all(isinstance(each, dict) and _text(each, "name") for each in listed):
        raise InvalidTemplate(f"{file}: dependencies must be a list, and each needs a name")
    dependencies = tuple(Dependency(*(_text(each, field) for field in Dependency._fields)) for each in listed)
    description = " ".join(_text(fields, "description").split())
    return Metadata(name, version, description, fields.get("type") == "library", dependencies)


def read_mapping(data: bytes, name: str) -> Obj:
    if len(data) > limits.MIB:
        raise InvalidTemplate(f"{name} is larger than the limit of 1 MiB")
    try:
        documents = parse(decode(data, name), duplicates=Duplicates())
    except TextError as error:
        raise InvalidTemplate(f"{name}:{error.line}: {error.problem}") from None
    except OutlastError as error:
        raise InvalidTemplate(str(error)) from None
    fields = documents[0].root if documents else {}
    if not isinstance(fields, dict):
        raise InvalidTemplate(f"{name} must hold a mapping")
    return fields


def _text(fields: Obj, field: str) -> str:
    value = fields.get(field)
    return "" if value is None or isinstance(value, dict | list) else as_text(value)


def semver_of(chart_version: str) -> str | None:
    """A chart's version as strict SemVer. Helm also takes a leading v, leading zeros and missing numbers."""
    if (match := _LOOSE_VERSION.fullmatch(chart_version)) is None:
        return None
    version = ".".join(str(int(number or 0)) for number in match.group(1, 2, 3)) + (match[4] or "")
    return version if len(chart_version) <= 124 and re.fullmatch(SEMVER, version) else None


def package_of(name: str) -> str:
    """The nearest name that a package may have. It is empty if there is none."""
    return re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")[:63].strip("-")
