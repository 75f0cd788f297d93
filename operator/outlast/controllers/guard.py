"""Keeping outlast's own admission policies in force, and knowing which writes the one on adoption has not seen.

A policy cannot mark what it lets through. So once it is seen to refuse a probe, every Operand that has `adopt` by then
is noted on its binding as unchecked. Any other state of an Operand was written later, under the policy. The note names
the policy and the binding by UID and generation, and so is void once either has been deleted or edited.
"""

import asyncio
import logging
import secrets
from contextlib import AsyncExitStack, suppress

from outlast.api import labels
from outlast.api.errors import OutlastError
from outlast.api.objects import Obj, annotation, dig, digest, is_terminating, key_of, selects
from outlast.decisions.adoption import leave
from outlast.decisions.adoption.guards import ADOPT, PROBE, guards, is_intact, namespace_selectors, probe_answer
from outlast.decisions.adoption.note import Note, names_for
from outlast.decisions.metadata_limits import metadata_guard
from outlast.kube.client import Api
from outlast.kube.definitions import standing_crd
from outlast.kube.errors import ApiError
from outlast.kube.informer import Informer
from outlast.kube.resources import ADMISSION_BINDINGS, ADMISSION_POLICIES, CRDS, NAMESPACES, OPERANDS

log = logging.getLogger(__name__)

_KINDS = {resource.kind: resource for resource in (ADMISSION_POLICIES, ADMISSION_BINDINGS)}
_CRD = f"{OPERANDS.plural}.{OPERANDS.group}"
_PROBES, _BETWEEN_PROBES = 50, 0.2
_SPREAD = 1.1  # each API server reads its policies anew once a second
_LONGEST_PAUSE = 5.0
_PATIENCE = 10.0


class Guard:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._wanted = [*guards(), *metadata_guard()]
        self._note: Note | None = None
        self._problem = "it is being created"
        self._tried = asyncio.Event()
        self._changed = asyncio.Event()

    async def keep(self) -> None:
        """Runs until it is cancelled."""
        async with AsyncExitStack() as watches:
            for resource, name in ((CRDS, _CRD), *((_KINDS[obj["kind"]], key_of(obj).name) for obj in self._wanted)):
                watch = Informer(
                    self._api, resource, self._on_change, fields=f"metadata.name={name}", metadata_only=True
                )
                await watches.enter_async_context(watch)
            pause = 0.25
            while True:
                self._changed.clear()
                try:
                    self._note = await self._establish()
                except OutlastError as error:
                    if self._problem != str(error):
                        log.warning("nothing is adopted until the admission policy %s is in force: %s", ADOPT, error)
                    self._note, self._problem = None, str(error)
                    self._tried.set()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(pause):
                            await self._changed.wait()
                    pause = min(pause * 2, _LONGEST_PAUSE)
                else:
                    self._tried.set()
                    pause = 0.25
                    await self._changed.wait()
                await asyncio.sleep(0.2)  # a fight with someone must not spin

    async def tried(self) -> None:
        """Return once the policy is in force or has failed to be, so that a ready operator means a checked write."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                await self._tried.wait()

    async def doubt(self, operand: Obj) -> leave.Permit | None:
        """Why the last write of this Operand cannot be taken as checked. None if it was."""
        if self._note is None:
            await self.tried()
        note, stamp = self._note, leave.stamp_of(operand)
        if note is None:
            return leave.unguarded(self._problem)
        if unchecked := note.doubt(operand):
            return unchecked
        # In this order: a cache may show a state from before the note, and the policy may have gone since.
        live = await self._api.get(OPERANDS, *key_of(operand), metadata_only=True)
        if live is None or leave.stamp_of(live) != stamp:
            raise ApiError(409, f"Operand {key_of(operand)} has just changed")
        pair = [await self._api.get(resource, "", ADOPT) for resource in _KINDS.values()]
        if _edition(pair) != note.edition:
            return leave.unguarded("it was deleted or edited, and is being put back")
        if selectors := namespace_selectors(pair):
            home = await self._api.get(NAMESPACES, "", key_of(operand).namespace, metadata_only=True)
            if not all(selects(selector, dig(home, "metadata", "labels") or {}) for selector in selectors):
                return leave.unguarded("the cluster exempts this namespace from it")
        return None

    def _on_change(self, old: Obj | None, new: Obj | None) -> None:
        if _edition([old]) != _edition([new]) or (new and is_terminating(new)):
            self._changed.set()

    async def _establish(self) -> Note | None:
        if await standing_crd(self._api, OPERANDS) is None:  # an uninstall, which may have no releaser
            for obj in reversed(self._wanted):
                if await self._api.get(_KINDS[obj["kind"]], *key_of(obj), metadata_only=True):
                    await self._api.delete(_KINDS[obj["kind"]], *key_of(obj), propagation="Background")
            return None
        policy, binding, *_ = [await self._ensure(obj) for obj in self._wanted]
        edition = _edition([policy, binding])
        note = Note.parse(annotation(binding, labels.UNCHECKED) or "")
        if note.edition != edition:
            self._note, self._problem = None, "it is being created"
            await self._until_in_force()
            stamps: dict[str, list[str]] = {}
            newest = ""
            async for page, _ in self._api.pages(OPERANDS, size=50):
                for operand in (each for each in page if dig(each, "spec", "adopt")):
                    stamps.setdefault(key_of(operand).namespace, []).append(leave.stamp_of(operand))
                    newest = max(newest, operand["metadata"]["creationTimestamp"])
            note = Note(edition, newest, secrets.token_hex(8), names_for(stamps))
            metadata = {"uid": binding["metadata"]["uid"], "annotations": {labels.UNCHECKED: str(note)}}
            await self._api.patch(ADMISSION_BINDINGS, "", ADOPT, {"metadata": metadata})
            count = sum(map(len, stamps.values()))
            log.info("the admission policy %s is in force; %d Operands had spec.adopt before", ADOPT, count)
        return note

    async def _ensure(self, wanted: Obj) -> Obj:
        resource = _KINDS[wanted["kind"]]
        live = await self._api.get(resource, *key_of(wanted))
        if live is None:
            live = await self._api.create(resource, wanted)
        elif not is_intact(live, wanted):
            metadata = {**wanted["metadata"], "resourceVersion": live["metadata"]["resourceVersion"]}
            live = await self._api.replace(resource, {**wanted, "metadata": metadata})
        if not is_intact(live, wanted):
            raise ApiError(409, f"something else changes the {resource.kind} {key_of(wanted).name} as it is written")
        return live

    async def _until_in_force(self) -> None:
        """The second probe is for a policy that was deleted and made again: the first may have met its predecessor."""
        await self._until_refused()
        await asyncio.sleep(_SPREAD)
        await self._until_refused()

    async def _until_refused(self) -> None:
        metadata = {"name": PROBE, "namespace": labels.STATE_NAMESPACE}
        probe = {
            "apiVersion": labels.API_VERSION,
            "kind": OPERANDS.kind,
            "metadata": metadata,
            "spec": {"package": PROBE},
        }
        for _ in range(_PROBES):
            try:
                await self._api.apply(OPERANDS, probe, dry_run=True)
            except ApiError as error:
                if probe_answer() in str(error):
                    return
                if f"'{ADOPT}'" not in str(error):  # which would be its predecessor
                    raise
            await asyncio.sleep(_BETWEEN_PROBES)
        raise ApiError(
            503, "the API server does not enforce it; is the admission plugin ValidatingAdmissionPolicy off?"
        )


def _edition(objects: list[Obj | None]) -> str:
    return digest([[dig(obj, "metadata", field) for field in ("uid", "generation")] for obj in objects])
