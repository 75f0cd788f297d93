"""A copy of each template in use, so that `outlast restore` can bring it back after the CRDs were deleted."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Iterable
from contextlib import suppress

import orjson

from outlast.api import labels
from outlast.api.objects import Key, Obj, annotation, digest
from outlast.api.template import TERMS
from outlast.decisions.releases import release_of
from outlast.decisions.versions import Release
from outlast.kube.client import Api
from outlast.kube.informer import Informer
from outlast.kube.resources import SECRETS
from outlast.records import blobs, charts
from outlast.turns.turn import holding

SELECTOR = f"{labels.STATE}=template"
_OWN_ANNOTATIONS = (labels.DIGEST, labels.VERIFIED_BY, labels.VERIFIED_WITH, labels.WRAPPER)
_PREFIX = "template."
_TERMS = f"{labels.GROUP}/terms"
# Named one by one, so that a default which a later CRD adds changes no digest, and so renders nothing anew.
_CONTENT = (
    *("package", "version", "manifests", "manifestsGzip", "parameters"),
    *("clusterScoped", "targetNamespaces", "patchable", "rollback", "conditionRules"),
)

Fetch = Callable[[Obj], Awaitable[Obj]]


def content_digest(template: Obj) -> str:
    """Names what a template renders from. It is the same whether its chart is whole or in parts."""
    spec = template["spec"]
    chart = [charts.identity(spec["chart"])] if spec.get("chart") else []
    # The API server fills in `sensitive`, and a file need not.
    outputs = (
        [{name: {"sensitive": False} | each for name, each in spec["outputs"].items()}] if spec.get("outputs") else []
    )
    return digest([*(spec.get(field) for field in _CONTENT), *chart, *outputs])


def _copy(template: Obj) -> Obj:
    metadata = template["metadata"]
    own = {k: v for k, v in metadata.get("annotations", {}).items() if k in _OWN_ANNOTATIONS}
    return {
        "apiVersion": template["apiVersion"],
        "kind": template["kind"],
        "metadata": {"name": metadata["name"], "labels": metadata.get("labels", {}), "annotations": own},
        "spec": template["spec"],
    }


def _terms(template: Obj) -> str:
    """What may change in a release. A restore must not hand back a permission that was withdrawn."""
    spec, metadata = template["spec"], _copy(template)["metadata"]
    terms = [spec.get("allowedNamespaces"), spec.get("rollout"), metadata["labels"], metadata["annotations"]]
    return digest([*terms, "withdrawn"] if spec.get("withdrawn") else terms)


async def archived(api: Api, content: str) -> Obj | None:
    """The OperandTemplate that a revision was rendered from. Raises blobs.Unreadable."""
    secret = await api.get(SECRETS, labels.STATE_NAMESPACE, _PREFIX + content) if content else None
    template: Obj | None = orjson.loads(await blobs.read(api, secret)) if secret else None
    return template


async def last_terms(api: Api, content: str) -> Release | None:
    """A template as a release, from its copy. None if that is missing or damaged, and only the records know."""
    with suppress(blobs.Unreadable):
        if copy := await archived(api, content):
            return release_of(copy, [])
    return None


async def tidy(api: Api, secrets: list[Obj], needed: Container[str]) -> None:
    """Of the given copies, delete those whose digest is not needed."""
    for secret in secrets:
        if secret["metadata"]["name"].removeprefix(_PREFIX) not in needed:
            await blobs.delete(api, secret)


def metadata_alone(secret: Obj) -> Obj:
    return {"metadata": {key: value for key, value in secret["metadata"].items() if key != "managedFields"}}


class Archive:
    """`cache` is an informer on SELECTOR that keeps `metadata_alone`."""

    def __init__(self, api: Api, cache: Informer) -> None:
        self._api = api
        self.cache = cache
        self._lock = asyncio.Lock()

    def holds(self, content: str) -> bool:
        return self.cache.version(Key(labels.STATE_NAMESPACE, _PREFIX + content)) is not None

    def copies(self, *, besides: Container[str]) -> list[Obj]:
        others = (key for key in self.cache.keys() if key.name.removeprefix(_PREFIX) not in besides)  # noqa: SIM118
        return [secret for key in others if (secret := self.cache.get(*key))]

    async def collect(self, *, besides: Iterable[str] = ()) -> None:
        """Delete the parts of copies that were never finished, or only half deleted, except those of these digests."""
        async with holding(self._lock):
            await blobs.collect(self._api, sparing=[_PREFIX + content for content in besides])

    async def keep(self, content: str, summary: Obj, fetch: Fetch | None) -> None:
        """`summary` is the template without its manifests; `fetch` gets the whole, with all of its chart.

        Without `fetch`, as for a template that has been deleted, the copy only takes on the summary's terms.
        """
        key = Key(labels.STATE_NAMESPACE, _PREFIX + content)

        def is_current() -> bool:
            old = self.cache.get(*key)
            return old is not None and annotation(old, _TERMS) == _terms(summary)

        if is_current():
            return
        async with holding(self._lock):
            if not is_current():
                if (template := await self._whole(content, summary, fetch)) is None:
                    return
                metadata = {
                    "name": key.name,
                    "labels": {labels.STATE: "template"},
                    "annotations": {_TERMS: _terms(template)},
                }
                data, old = orjson.dumps(_copy(template)), self.cache.get(*key)
                await blobs.write(self._api, metadata, data, old, lambda write: self.cache.through(key, write))

    async def _whole(self, content: str, summary: Obj, fetch: Fetch | None) -> Obj | None:
        """If the template has lost a part of its chart, the copy's own content serves, on the template's terms."""
        try:
            if fetch:
                return await fetch(summary)
            if (copy := await archived(self._api, content)) is None:
                return None
        except charts.PartMissing:
            if (copy := await archived(self._api, content)) is None:
                raise
        spec = {field: value for field, value in copy["spec"].items() if field not in TERMS}
        return summary | {"spec": spec | {term: summary["spec"][term] for term in TERMS if term in summary["spec"]}}
