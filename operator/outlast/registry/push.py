"""Putting a template in a repository, tagged with its version."""

from dataclasses import dataclass

from outlast.api.errors import VersionConflict
from outlast.api.template import TemplateSpec
from outlast.decisions.versions import is_prerelease
from outlast.registry import artifact
from outlast.registry.client import Client
from outlast.registry.content import BadContent, short
from outlast.registry.repository import tag_of


@dataclass(frozen=True)
class Pushed:
    tag: str
    digest: str
    changed: bool


async def push(client: Client, spec: TemplateSpec) -> Pushed:
    """Push the template, unless its tag holds the same already. A release is never overwritten.

    Registries cannot write a tag conditionally, so only their own immutable tags can stop two pushes that race.
    """
    packed, tag = artifact.pack(spec), tag_of(spec.version)
    held = await client.resolve(tag)
    if held is not None:
        if held == packed.digest or await _holds(client, held, spec):
            return Pushed(tag, held, changed=False)
        if not is_prerelease(spec.version):
            raise VersionConflict(
                f"{client.repository}:{tag} already holds different content ({short(held)}), "
                "and a release is never overwritten; raise the version"
            )
    for blob in packed.blobs:
        await client.put_blob(blob)
    await client.put_manifest(tag, packed.manifest)
    return Pushed(tag, packed.digest, changed=True)


async def _holds(client: Client, digest: str, spec: TemplateSpec) -> bool:
    """Whether that artifact is this template. Its digest cannot tell, since builds of zlib compress differently."""
    try:
        return artifact.same_template(await artifact.pull(client, digest), spec)
    except BadContent:
        return False
