import gc
import weakref

from outlast.runtime.garbage import collect_if_due


class Cycle:
    def __init__(self) -> None:
        self.itself = self


def test_a_cycle_that_has_grown_old_is_still_collected():
    old = Cycle()
    gc.collect()
    seen = weakref.ref(old)
    del old
    gc.disable()
    try:
        for _ in range(400):
            for _ in range(5100):
                Cycle()
            collect_if_due()
            if seen() is None:
                break
    finally:
        gc.enable()
    assert seen() is None
