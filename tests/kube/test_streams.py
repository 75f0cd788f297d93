import asyncio
import time

from outlast.api import limits
from outlast.kube.streams import Pager, lines
from testkit.growth import growth


async def chunks(data: bytes, size: int):
    for start in range(0, len(data), size):
        yield data[start : start + size]


async def all_lines(data: bytes, size: int) -> list[bytes]:
    return [line async for line in lines(chunks(data, size))]


async def test_lines_are_the_same_wherever_the_chunks_end():
    for size in range(1, 16):
        assert await all_lines(b"one\ntwo\nthree\nunfinished", size) == [b"one", b"two", b"three"]


def test_a_long_line_costs_no_more_than_its_length():
    def read(size):
        data = b"x" * size + b"\n"
        return lambda: asyncio.run(all_lines(data, 256))

    assert growth(read, 400_000) < 2


async def test_a_stream_that_is_always_ready_lets_other_tasks_run():
    turns = []
    async for _ in lines(chunks(b"event\n" * 5, 1000)):
        asyncio.get_running_loop().call_soon(turns.append, "other")
        turns.append("watch")
        time.sleep(0.006)
    assert turns == ["watch", "other"] * 5


async def pages_of(sizes: list[int]) -> tuple[list[int], int]:
    """The bytes of each page that a list of objects of these sizes takes, and how many pages were given up."""
    pager, pages, wasted = Pager(250), [], 0
    while sizes:
        count = pager.size
        page = await pager.read(chunks(bytes(min(sum(sizes[:count]), 2 * limits.PAGE_BYTES)), 65536))
        if page is None:
            wasted += 1
        else:
            pages, sizes = [*pages, len(page)], sizes[count:]
    return pages, wasted


async def test_pages_of_large_objects_stay_small_and_few_are_given_up():
    pages, wasted = await pages_of([4000] * 600 + [1_400_000] * 40 + [4000] * 600)
    assert max(pages) <= limits.PAGE_BYTES
    assert wasted <= 6
    assert len(pages) < 40


async def test_ordinary_objects_come_in_full_pages():
    pages, wasted = await pages_of([8000] * 5000)
    assert (len(pages), wasted) == (21, 0)


async def test_one_object_larger_than_a_page_is_still_read():
    assert (await pages_of([limits.PAGE_BYTES + 1]))[0] == [limits.PAGE_BYTES + 1]
