"""Telling a cost that grows with its input from one that grows faster."""

import gc
import time
from collections.abc import Callable

_FACTOR = 4
_TRIES = 3


def growth(prepare: Callable[[int], Callable[[], object]], size: int) -> float:
    """The processor time for each unit of input at four times `size`, to that at `size`.

    It is about 1 for a linear cost and 4 for a quadratic one. `prepare(size)` returns the work to measure.
    """

    def seconds(size: int) -> float:
        work = prepare(size)
        gc.disable()
        try:
            started = time.thread_time()
            work()
            return time.thread_time() - started
        finally:
            gc.enable()

    # By turns, so that a busy spell of the machine cannot fall on all the tries of one size alone.
    small, large = zip(*((seconds(size), seconds(size * _FACTOR)) for _ in range(_TRIES)), strict=True)
    return float(min(large) / min(small) / _FACTOR)
