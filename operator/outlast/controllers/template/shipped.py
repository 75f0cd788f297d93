"""Publishing the templates that ship with outlast."""

import asyncio
import logging
from contextlib import suppress

from outlast.api.objects import Obj
from outlast.api.template import TERMS
from outlast.authoring.folder import shipped_templates, template_object
from outlast.controllers.catalog import Catalog
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import TEMPLATES
from outlast.records.archive import archived, content_digest
from outlast.records.blobs import Unreadable

log = logging.getLogger(__name__)


async def publish_shipped(api: Api, catalog: Catalog) -> None:
    """Publish the templates that come with outlast.

    A package that has a version or a source is left alone, so that upgrading the operator upgrades no operand.
    """
    await catalog.template_cache.synced()
    for spec in await asyncio.to_thread(shipped_templates):
        if catalog.templates(spec.package) or catalog.sources(spec.package):
            continue
        try:
            await api.create(TEMPLATES, await _on_its_last_terms(api, template_object(spec)))
            log.info("published the shipped template %s %s", spec.package, spec.version)
        except ApiError as error:
            if not error.conflict:
                raise


async def _on_its_last_terms(api: Api, template: Obj) -> Obj:
    """Give a template the allowed namespaces of its archived copy, if it has one.

    That matters when it was deleted with the CRDs while operands still ran it.
    """
    with suppress(Unreadable):
        if last := await archived(api, content_digest(template)):
            template["spec"] |= {term: last["spec"][term] for term in TERMS if term in last["spec"]}
    return template
