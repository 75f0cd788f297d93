"""Downloading the one chart that a command or a wrapper names, with the user's own logins."""

from collections.abc import Collection
from pathlib import Path

from outlast.api.errors import InvalidTemplate, NotFound, OutlastError
from outlast.api.template import TemplateSpec
from outlast.authoring.charts.metadata import semver_of
from outlast.authoring.charts.offering import ChartRef
from outlast.authoring.charts.packing import PackedChart
from outlast.decisions.versions import parse_range, version_key
from outlast.registry import artifact
from outlast.registry.charts import oci
from outlast.registry.charts.helm_config import added_repositories
from outlast.registry.charts.index import Entry
from outlast.registry.charts.repository import Access, open_repository, parse_url
from outlast.registry.client import Client, connect
from outlast.registry.content import BadContent, is_digest
from outlast.registry.docker_login import user_credentials
from outlast.registry.http import trusting_file
from outlast.registry.repository import Repository, tag_of, version_of

_SHOWN = 3  # versions in a message


async def download(ref: ChartRef, ca_file: Path | None = None) -> PackedChart | TemplateSpec:
    """The chart at `ref.url`. An OCI repository may hold a template instead. With no version, the highest release."""
    url = ref.url or ""
    if url.startswith("oci://"):
        return await _from_registry(url, ref, ca_file)
    address = parse_url(url)
    added = [each for each in added_repositories() if f"{url}/".startswith(f"{each.url.rstrip('/')}/")]
    login = max(added, key=lambda each: len(each.url), default=None)
    tls = trusting_file(ca_file or (login.ca_file if login else None))
    access = Access(login.credentials if login else None, tls, user_credentials)
    is_archive = address.name.endswith((".tgz", ".tar.gz"))
    if address.query_string and not is_archive:  # it is not quoted, since it is often a token
        raise OutlastError("a chart repository's URL may have no query; give a login with `helm repo add --username`")
    async with open_repository(address.parent if is_archive else address, access, plain_oci=ref.insecure) as repository:
        if is_archive:
            shown, version, entry = f"{repository}/{address.name}", None, Entry(address.raw_path_qs, None)
        elif ref.name:
            entries = repository.entries(await repository.index(ref.name), ref.name)
            version = _choose(entries, ref.version, f"{ref.name} in {repository}")
            shown, entry = f"{ref.name} {version} in {repository}", entries[version]
        else:
            raise OutlastError(f"{repository} names no chart; give its name, as in `NAME --repo {repository}`")
        try:
            return _of_version(await repository.chart(entry), version, ref.version)
        except BadContent as error:
            raise InvalidTemplate(f"{shown}: {error}") from None


async def _from_registry(url: str, ref: ChartRef, ca_file: Path | None) -> PackedChart | TemplateSpec:
    url, pinned = oci.split_reference(url.rstrip("/"))
    if ref.name and not pinned and not url.endswith(f"/{ref.name}"):
        url = f"{url}/{ref.name}"
    repository = Repository.parse(url, insecure=ref.insecure)
    async with connect(repository, user_credentials(repository), trusting_file(ca_file)) as client:
        try:
            version, digest = (None, pinned) if is_digest(pinned) else await _resolve(client, pinned, ref.version)
            found = await artifact.pull_either(client, digest or "")
            return _of_version(found, version, ref.version)
        except BadContent as error:
            raise InvalidTemplate(f"{repository}: {error}") from None


async def _resolve(client: Client, tag: str | None, wanted: str | None) -> tuple[str | None, str]:
    """The version to expect, if one is known, and its digest. An exact version needs no right to list the tags."""
    if tag:
        if digest := await client.resolve(tag):
            return None, digest
        raise NotFound(f"{client.repository} has no tag {tag}")
    exact = wanted and parse_range(wanted).exact and semver_of(wanted)
    if wanted and exact and (digest := await client.resolve(tag_of(wanted))):
        return exact, digest
    tags = oci.versions_of(await client.tags())
    while True:
        version = _choose(tags, wanted, str(client.repository))
        tag = tags.pop(version)
        digest = await client.resolve(tag)
        if digest and (version_of(tag) or await oci.is_chart_of(client, digest, version)):
            return version, digest


def _choose(versions: Collection[str], wanted: str | None, place: str) -> str:
    ranked = sorted(versions, key=lambda version: (version_key(version), version), reverse=True)
    admitted = parse_range(wanted or "*").admits
    if chosen := next(filter(admitted, ranked), None):
        return chosen
    lacking = f'no version "{wanted}"' if wanted else "no release; give --version for a pre-release"
    raise NotFound(f"{place} has {lacking}" + (f"; its highest are {', '.join(ranked[:_SHOWN])}" if ranked else ""))


def _of_version(
    found: PackedChart | TemplateSpec, listed: str | None, wanted: str | None
) -> PackedChart | TemplateSpec:
    """Refuse what is of another version than it was listed as, or than was asked for."""
    version = semver_of(found.version) or found.version
    if listed not in (None, version) or (wanted and not parse_range(wanted).admits(version)):
        raise BadContent(f"it holds the version {found.version}, not {listed or wanted}")
    return found
