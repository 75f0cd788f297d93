"""Leaving an operand running with nothing of outlast's to hold up its deletion."""

from outlast.api import labels
from outlast.api.objects import Key, has_finalizer
from outlast.kube.client import Api
from outlast.kube.finalizers import drop_finalizer
from outlast.kube.resources import WORKLOADS


async def orphan(api: Api, key: Key) -> None:
    """It goes by labels, so it needs no record, and it leaves the record for a later Operand of the same name."""
    for resource in WORKLOADS:
        async for page, _ in api.pages(resource, labels=labels.owner_selector(*key), metadata_only=True):
            for workload in filter(has_finalizer, page):
                await drop_finalizer(api, resource, workload)
