"""Making an Operand an orphan from outside the operator and without racing it."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from outlast.admin.census import unless
from outlast.api.errors import OutlastError
from outlast.api.objects import Key, Obj, is_terminating, key_of, ref_of
from outlast.kube.client import Api
from outlast.kube.finalizers import drop_finalizer
from outlast.kube.informer import Informer
from outlast.kube.lease import Lease
from outlast.kube.resources import OPERANDS


def refuse_if_tearing_down(operand: Obj) -> None:
    if is_terminating(operand) and operand["spec"].get("deletionPolicy") != "Orphan":
        raise OutlastError(f"{ref_of(operand)} has been deleted, and is being torn down")


async def require_orphan(api: Api, key: Key) -> None:
    if await unless(404, api.get(OPERANDS, *key, metadata_only=True)):
        raise OutlastError(f"Operand {key} has been created again, so this stops; is it under GitOps?")


async def make_orphans(api: Api, operands: list[Obj]) -> None:
    """Delete the Operands and leave their objects. Return when no pass can still be writing those.

    A running operator shows that by taking its finalizer off. Where there is none, holding the Lease keeps one that
    starts meanwhile from reading the Operands before they are gone.
    """
    if not operands:
        return
    for operand in operands:
        key, uid = key_of(operand), operand["metadata"]["uid"]
        # The precondition keeps the policy from landing on another Operand of that name.
        patch = {"metadata": {"uid": uid}, "spec": {"deletionPolicy": "Orphan"}}
        await api.patch(OPERANDS, *key, patch)
        await api.delete(OPERANDS, *key, propagation="Background", uid=uid)
    gone = asyncio.create_task(_gone(api, operands))
    try:
        async with _contending(api) as leading:
            await asyncio.wait([gone, leading], return_when=asyncio.FIRST_COMPLETED)
            if not gone.done():
                for operand in operands:
                    await drop_finalizer(api, OPERANDS, operand)
        await gone
    finally:
        gone.cancel()


@asynccontextmanager
async def _contending(api: Api) -> AsyncIterator["asyncio.Task[None]"]:
    """A task that ends when we hold the Lease."""
    lease = Lease(api, f"outlast-cli-{socket.gethostname()}-{os.getpid()}")
    leading = asyncio.create_task(lease.acquire())
    try:
        yield leading
    finally:
        leading.cancel()
        await asyncio.wait([leading])
        await lease.release()


async def _gone(api: Api, operands: list[Obj]) -> None:
    uids, changed = {operand["metadata"]["uid"] for operand in operands}, asyncio.Event()
    namespaces = {key_of(operand).namespace for operand in operands}
    async with Informer(
        api,
        OPERANDS,
        lambda *_: changed.set(),
        namespace=namespaces.pop() if len(namespaces) == 1 else "",
        metadata_only=True,
        keep=lambda operand: operand if operand["metadata"]["uid"] in uids else None,
    ) as left:
        await left.synced()
        while len(left):
            await changed.wait()
            changed.clear()
