"""Letting go of everything once the operator is gone, so that no deletion waits and no stale check objects."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from outlast.api.conditions import SUMMARY, Condition, stamp
from outlast.api.labels import ADMISSION_SELECTOR
from outlast.api.objects import Obj, condition_of, dig, has_finalizer, is_terminating, key_of, ref_of
from outlast.api.times import timestamp
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.finalizers import drop_finalizer
from outlast.kube.resources import ADMISSION_BINDINGS, ADMISSION_POLICIES, OPERANDS, PACKAGES, WORKLOADS, Resource

UNINSTALLED = Condition(
    "Ready",
    "Unknown",
    "OperatorUninstalled",
    "the operator is gone, so nothing checks this Operand; `outlast list` reads its health live",
)
_WORKERS = 16
_PAGE = 50  # a page of Operands is the releaser's peak of memory
_TRIES = 5


@dataclass
class Released:
    workloads: int = 0
    operands: int = 0
    failures: list[ApiError] = field(default_factory=list)


async def release(api: Api) -> Released:
    """Drop outlast's finalizers, mark each Operand as unchecked, and delete the catalog with its admission policies.

    It is safe to repeat, and to stop at any point. One object that refuses does not hold up the others.
    """
    released = Released()

    async def release_workload(resource: Resource, workload: Obj) -> None:
        if has_finalizer(workload):
            await drop_finalizer(api, resource, workload)
            released.workloads += 1

    async def release_operand(resource: Resource, operand: Obj) -> None:
        try:
            await _mark(api, operand)
        finally:
            await drop_finalizer(api, resource, operand)
        released.operands += has_finalizer(operand)

    async def delete(resource: Resource, obj: Obj) -> None:
        await api.delete(resource, *key_of(obj), propagation="Background")

    # Workloads first: a terminating Operand vanishes with its finalizer, and whoever waits for it then moves on.
    # They are not selected by label, because a workload keeps the finalizer when its labels are stripped.
    for resource in WORKLOADS:
        await _each(api, resource, release_workload, released.failures, metadata_only=True)
    await _each(api, OPERANDS, release_operand, released.failures)
    # Not left to the garbage collector, which cannot tell that an owner has gone once its CRD has gone too.
    for resource in (ADMISSION_BINDINGS, ADMISSION_POLICIES):
        await _each(api, resource, delete, released.failures, metadata_only=True, labels=ADMISSION_SELECTOR)
    await _each(api, PACKAGES, delete, released.failures, metadata_only=True)
    if failures := released.failures:
        more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
        raise ApiError(failures[0].code, f"{failures[0]}{more}")
    return released


async def _each(
    api: Api,
    resource: Resource,
    act: Callable[[Resource, Obj], Awaitable[None]],
    failures: list[ApiError],
    *,
    metadata_only: bool = False,
    labels: str = "",
) -> None:
    async def work(page: list[Obj]) -> None:
        while page:
            obj = page.pop()
            try:
                await act(resource, obj)
            except ApiError as error:
                if error.code != 404:  # it went meanwhile, perhaps with its CRD
                    failures.append(ApiError(error.code, f"cannot release {ref_of(obj)}: {error}"))

    try:
        async for page, _ in api.pages(resource, labels=labels, metadata_only=metadata_only, size=_PAGE):
            for outcome in await asyncio.gather(*(work(page) for _ in range(_WORKERS)), return_exceptions=True):
                if outcome is not None:
                    raise outcome
    except ApiError as error:
        if not error.unserved:
            raise


async def _mark(api: Api, operand: Obj) -> None:
    """Say that Ready is no longer known. Nothing is reconciling either, and nothing can tell what is stalled."""
    live: Obj | None = operand
    for attempt in range(1, _TRIES + 1):
        if live is None or is_terminating(live):
            return
        ready, metadata = condition_of(live, "Ready"), live["metadata"]
        if ready and ready["reason"] == UNINSTALLED.reason:
            return
        facts = [condition for condition in dig(live, "status", "conditions") or () if condition["type"] not in SUMMARY]
        unknown = stamp(UNINSTALLED, ready, metadata["generation"], timestamp(time.time()))
        patch = {
            "metadata": {"resourceVersion": metadata["resourceVersion"]},
            "status": {"conditions": [unknown, *facts]},
        }
        try:
            await api.patch(OPERANDS, *key_of(live), patch, subresource="status")
            return
        except ApiError as error:
            if not error.conflict or attempt == _TRIES:
                raise
        live = await api.get(OPERANDS, *key_of(operand))
