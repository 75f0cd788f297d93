import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import outlast
from outlast.api.memo import cached_property


class Slow:
    def __init__(self, work):
        self.work = work

    @cached_property
    def value(self):
        return self.work()


def test_a_thread_that_stands_still_in_a_property_holds_up_no_other_object():
    inside, go_on = threading.Event(), threading.Event()
    paused, other = Slow(lambda: inside.set() or go_on.wait(10)), Slow(object)
    with ThreadPoolExecutor(1) as thread:
        was_let_go = thread.submit(lambda: paused.value)
        inside.wait()
        assert other.value is other.value
        go_on.set()
        assert was_let_go.result()


def test_no_module_uses_the_one_with_a_lock():
    modules = Path(outlast.__file__).parent.rglob("*.py")
    lines = ((path, line) for path in modules for line in path.read_text().splitlines())
    assert not [path for path, line in lines if line.startswith("from functools import") and "cached_property" in line]
