"""A bound on the memory of all workers together, since their own limits add up to more than the operator's pod has."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from outlast.api import limits
from outlast.sandbox.scheduler import Scheduler

_LOOK_EVERY = 0.05


class Budget:
    """While jobs run, it measures the workers. Past the bound it ends idle ones, and then the largest job, of a heavy
    flow if there is one.
    """

    def __init__(self, schedulers: Sequence[Scheduler]) -> None:
        self._schedulers = schedulers
        self._jobs = 0
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._jobs += 1
        self._look_later()
        try:
            yield
        finally:
            self._jobs -= 1

    def _look_later(self) -> None:
        if self._timer is None and self._jobs:
            self._timer = asyncio.get_running_loop().call_later(_LOOK_EVERY, self._look)

    def _look(self) -> None:
        self._timer = None
        workers = [(pool, process, job) for pool in self._schedulers for process, job in pool.running().items()]
        sizes = {process: process.memory() for _, process, _ in workers} if len(workers) > 1 else {}
        while sum(sizes.values()) > limits.SANDBOXES_BYTES and len(workers) > 1:  # one alone has its own limit
            victim = max(workers, key=lambda w: (w[2] is None, w[2] and w[2].flow.is_heavy, sizes[w[1]]))
            workers.remove(victim)
            del sizes[victim[1]]
            victim[0].evict(victim[1])
        self._look_later()
