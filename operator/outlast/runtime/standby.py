"""What a process does while another holds the Lease."""

import asyncio
import logging

from outlast.api.objects import Key
from outlast.controllers.operand.lookout import Lookout
from outlast.runtime.watched import Watched

log = logging.getLogger(__name__)


class Standby:
    """Fills the caches and keeps them current. It runs no reconciler, so it neither writes nor counts Operands."""

    def __init__(self, watched: Watched) -> None:
        self.watched = watched
        self._lookout = Lookout(watched.caches)
        self._task: asyncio.Task[None] | None = None

    @property
    def is_warm(self) -> bool:
        """Whether it could take over without a list. That does not depend on the Lease, so no rolling update waits."""
        return self._lookout.has_seen_all

    @property
    def damaged(self) -> set[Key]:
        """The Operands that the leader has yet to repair."""
        return self._lookout.damaged

    @property
    def has_failed(self) -> bool:
        return self._task is not None and self._task.done() and not self._task.cancelled()

    def start(self) -> None:
        if self._task is None:
            self.watched.on_operand = self._lookout.wake
            self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        """The caches go on."""
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            await self.watched.synced()
            log.info("standing by, with %d Operands", len(self.watched.caches.operands))
            await self._lookout.run()
        except Exception:
            log.exception("standing by has failed")
