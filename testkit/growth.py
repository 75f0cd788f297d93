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

    small, large = (min(seconds(each) for _ in range(_TRIES)) for each in (size, size * _FACTOR))
    return large / small / _FACTOR
