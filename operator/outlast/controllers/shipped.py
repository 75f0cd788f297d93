"""Publishing the templates that ship with outlast."""

import asyncio
import logging

from outlast.controllers.catalog import Catalog
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import TEMPLATES
from outlast.rendering.folder import shipped_templates, template_object

log = logging.getLogger(__name__)


async def publish_shipped(api: Api, catalog: Catalog) -> None:
    """Only where a package has no version and no source, so that upgrading the operator upgrades no operand."""
    await catalog.template_cache.synced()
    for spec in await asyncio.to_thread(shipped_templates):
        if catalog.templates(spec.package) or catalog.sources(spec.package):
            continue
        try:
            await api.create(TEMPLATES, template_object(spec))
            log.info("published the shipped template %s %s", spec.package, spec.version)
        except ApiError as error:
            if not error.conflict:
                raise
