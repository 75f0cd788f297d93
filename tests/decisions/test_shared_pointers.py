import sys

from outlast.decisions.pointers import parse_pointers


def test_a_walk_that_is_interrupted_hides_no_pointer_from_another():
    """Remembered pointers are shared, and a thread may stand still at any call while the event loop walks them too."""
    pointers, found = ("/spec/shared/replicas", "/spec/shared/paused"), []

    def is_ignored():
        return parse_pointers(pointers).step("spec").step("shared").step("paused").here

    def interrupt(frame, *_):
        if frame.f_code.co_name not in ("step", "<genexpr>", "below"):
            found.append(is_ignored())

    paths, tracer = parse_pointers(pointers), sys.gettrace()
    sys.settrace(interrupt)
    try:
        paths.step("spec").step("shared")
    finally:
        sys.settrace(tracer)
    assert found and all(found)
