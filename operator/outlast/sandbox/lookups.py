"""The parent's part in rendering a chart: finding `helm`, and answering what a worker asks about the cluster."""

import logging
import os
import shutil
import tempfile
from typing import NamedTuple, Protocol

import orjson

from outlast.api import limits
from outlast.api.errors import OutlastError, RenderFailed
from outlast.api.objects import Obj
from outlast.rendering.helm.runs import Kind

HELM_VARIABLE = "OUTLAST_HELM"
_SHARED_MEMORY = "/dev/shm"

log = logging.getLogger(__name__)


class HelmMissing(RenderFailed):
    """Helm, or a place for its output, is not there. Someone may see to that."""

    retry = True


def helm_program() -> str:
    named = os.environ.get(HELM_VARIABLE)
    if found := shutil.which(named or "helm"):
        return os.path.abspath(found)
    problem = f"{HELM_VARIABLE} names {named}, which is no program" if named else "there is no `helm` on the PATH"
    raise HelmMissing(f"rendering a chart needs Helm, and {problem}; install Helm 3.17 or later from https://helm.sh")


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """For Helm's output, which holds secrets, and so stays in memory where it can."""
    in_memory = os.access(_SHARED_MEMORY, os.W_OK)
    try:
        return tempfile.TemporaryDirectory(
            prefix="outlast-", dir=_SHARED_MEMORY if in_memory else None, ignore_cleanup_errors=True
        )
    except OSError as error:
        raise HelmMissing(f"rendering a chart needs a writable temporary folder: {error.strerror}") from None


class Seen(NamedTuple):
    obj: Obj
    own: bool  # the Operand's, or being adopted by it


class Reader(Protocol):
    """The cluster as one Operand's chart may see it. Methods raise OutlastError."""

    async def lookup(self, kind: Kind, namespace: str, name: str) -> list[Seen]:
        """With no name, a list; with no namespace, of all namespaces."""

    async def counterpart(self, kind: Kind, namespace: str, name: str) -> Obj | None:
        """The live object that a rendered one will take the place of."""


class Lookups:
    """One render's questions."""

    def __init__(self, reader: Reader | None) -> None:
        self._reader = reader
        self.count = self._bytes = 0

    async def reply(self, question: Obj) -> Obj:
        self.count += 1
        if self.count > limits.LOOKUPS:
            return {"refused": f"the chart calls lookup for more than {limits.LOOKUPS} different objects"}
        try:
            found = [list(seen) for seen in await self._read(question)]
        except OutlastError as error:
            return {"refused": str(error)}
        except Exception:  # the worker waits, so it gets a reply whatever happens
            log.exception("a chart's lookup failed")
            return {"refused": "internal error in a chart's lookup; see the operator's log"}
        self._bytes += len(orjson.dumps(found))
        if self._bytes > limits.LOOKUP_BYTES:
            return {"refused": f"the chart's lookups find more than {limits.LOOKUP_BYTES // limits.MIB} MiB"}
        return {"objects": found}

    async def _read(self, question: Obj) -> list[Seen]:
        if self._reader is None:
            return []
        address = Kind._make(question["kind"]), question["namespace"], question["name"]
        if not question["own"]:
            return await self._reader.lookup(*address)
        found = await self._reader.counterpart(*address)
        return [Seen(found, own=True)] if found else []
