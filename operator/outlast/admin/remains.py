"""Finding the objects that deleted Operands have kept. Their records are gone, so only labels tell."""

import asyncio
from collections.abc import Container

from outlast.api import labels
from outlast.api.objects import CLAIM, Key, Obj, Ref, controller_of, is_terminating, owner_of, ref_of
from outlast.decisions.ownership import was_labelled_by_outlast
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import Resource
from outlast.manifests.ordering import is_kept

_AT_ONCE = 8


async def find_remains(api: Api, namespace: str | None, besides: Container[Key]) -> dict[Key, list[Ref]]:
    """List kept objects by former Operand, claims first. It costs a request for each kind."""
    survey, places = await api.discovery.survey(), asyncio.Semaphore(_AT_ONCE)
    selector = f"{labels.NAMESPACE}={namespace}" if namespace else labels.OPERAND

    async def of_kind(resource: Resource) -> list[Obj]:
        scope = namespace if namespace and resource.namespaced else ""
        try:
            async with places:
                return await api.list(resource, scope, labels=selector, metadata_only=True)
        except ApiError as error:
            if error.code in (403, 404, 405, 503):
                return []
            raise

    kinds = [survey.preferred[kind] for kind in survey.listable if kind[1] != "Event"]
    found: dict[Key, list[Ref]] = {}
    for obj in (obj for listed in await asyncio.gather(*map(of_kind, kinds)) for obj in listed):
        is_left = is_kept(obj) and was_labelled_by_outlast(obj) and not (controller_of(obj) or is_terminating(obj))
        if (key := owner_of(obj)) and key not in besides and is_left:
            found.setdefault(key, []).append(ref_of(obj))
    return {key: sorted(found[key], key=lambda ref: (ref.group_kind != CLAIM, ref)) for key in sorted(found)}
