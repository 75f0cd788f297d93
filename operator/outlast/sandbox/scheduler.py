"""Which worker runs which job. One worker does all while jobs are quick; a slow job gets the others a second."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Self

from outlast.api.objects import Obj
from outlast.sandbox.process import Process

WORKERS = 3
_PATIENCE_SECONDS = 0.25  # about what starting another worker takes
_SPARE_IDLE_SECONDS = 3.0
_STUCK_SECONDS = 120.0  # by the clock, for a worker that uses no CPU, having been stopped, say


@dataclass(eq=False)
class Memory:
    """What one worker has been sent, and need not be sent again."""

    templates: dict[str, None] = field(default_factory=dict)  # least recently used first
    cluster: object = None


@dataclass(eq=False)
class Job:
    tenant: str
    code: str  # names the template or rules that it runs
    compose: Callable[[Memory], Obj]
    answer: asyncio.Future[Obj]
    reply: Callable[[Obj], Awaitable[Obj]] | None = None  # to what the worker asks while it runs the job; never raises


@dataclass(eq=False)
class _Slot:
    memory: Memory = field(default_factory=Memory)
    ready: bool = False
    job: Job | None = None
    slow: bool = False
    timer: asyncio.TimerHandle | None = None


class Scheduler:
    def __init__(self, *, width: int = 1, linger: float | None = None) -> None:
        """`width` workers share a queue of quick jobs. With `linger`, even the last ends after that long idle."""
        self._width, self._linger = width, linger
        self._replies: set[asyncio.Task[None]] = set()
        self._waiting: deque[Job] = deque()
        self._slots: dict[Process, _Slot] = {}
        self._processes: set[Process] = set()  # also those that are on their way out
        self._slow: set[str] = set()  # code whose last job was slow; its jobs wait behind the others
        self._starts: set[asyncio.Task[None]] = set()

    def submit(self, job: Job) -> None:
        self._waiting.append(job)
        self._dispatch()

    def warm(self) -> asyncio.Future[list[None]]:
        """Start a worker if there is none. The result is done once its process exists."""
        if not self._slots:
            self._start()
        return asyncio.gather(*self._starts)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        for job in (*self._waiting, *(slot.job for slot in self._slots.values() if slot.job)):
            job.answer.cancel()
        self._waiting.clear()
        for task in self._replies:
            task.cancel()
        await asyncio.gather(*self._starts)
        for process in list(self._slots):
            self._retire(process)
        await asyncio.gather(*(process.ended for process in self._processes))

    def _next(self) -> Job | None:
        """A tenant's template gets one worker, and no tenant or template all, so runaways leave a worker for others."""
        while self._waiting and self._waiting[0].answer.done():
            self._waiting.popleft()
        running = [slot.job for slot in self._slots.values() if slot.job]
        for job in sorted(self._waiting, key=lambda job: job.code in self._slow) if self._slow else self._waiting:
            same_code = [other.tenant for other in running if other.code == job.code]
            same_tenant = sum(other.tenant == job.tenant for other in running)
            if max(len(same_code), same_tenant) < WORKERS - 1 and job.tenant not in same_code:
                return job
        return None

    def _dispatch(self) -> None:
        while job := self._next():
            idle = next((process for process, slot in self._slots.items() if slot.ready and not slot.job), None)
            if idle is None:
                if len(self._slots) < WORKERS and sum(not slot.slow for slot in self._slots.values()) < self._width:
                    self._start()
                return
            self._waiting.remove(job)
            slot = self._slots[idle]
            slot.job = job
            self._after(idle, _PATIENCE_SECONDS, self._lose_patience)
            idle.send(job.compose(slot.memory))

    def _start(self) -> None:
        process = Process(self._on_message, self._on_exit)
        self._slots[process] = _Slot()
        self._processes.add(process)
        task = asyncio.create_task(self._launch(process))
        self._starts.add(task)
        task.add_done_callback(self._starts.discard)

    async def _launch(self, process: Process) -> None:
        try:
            await process.start()
        except OSError as error:
            self._on_exit(process, error.errno or 1)

    def _after(self, process: Process, seconds: float, action: Callable[[Process], None]) -> None:
        slot = self._slots[process]
        if slot.timer:
            slot.timer.cancel()
        slot.timer = asyncio.get_running_loop().call_later(seconds, action, process)

    def _lose_patience(self, process: Process) -> None:
        slot = self._slots[process]
        assert slot.job is not None
        slot.slow = True
        self._slow.add(slot.job.code)
        self._after(process, _STUCK_SECONDS, Process.kill)
        self._dispatch()

    def _end_if_spare(self, process: Process) -> None:
        if len(self._slots) > 1:
            self._retire(process)
            self._dispatch()
        elif self._linger is not None:
            self._after(process, self._linger, self._end)

    def _end(self, process: Process) -> None:
        self._retire(process)

    async def _reply(self, process: Process, job: Job, question: Obj) -> None:
        assert job.reply is not None
        reply = await job.reply(question)
        if (slot := self._slots.get(process)) and slot.job is job:
            process.send(reply)

    def _retire(self, process: Process) -> _Slot | None:
        slot = self._slots.pop(process, None)
        if slot and slot.timer:
            slot.timer.cancel()
        process.kill()
        return slot

    def _on_message(self, process: Process, message: Obj) -> None:
        if (slot := self._slots.get(process)) is None:
            return
        if slot.job and "question" in message:
            task = asyncio.create_task(self._reply(process, slot.job, message["question"]))
            self._replies.add(task)
            task.add_done_callback(self._replies.discard)
            return
        if slot.job and not slot.job.answer.done():
            slot.job.answer.set_result(message)
        if slot.job and not slot.slow:
            self._slow.discard(slot.job.code)
        slot.ready, slot.job, slot.slow = True, None, False
        # More quick ones than the width are too many, however long the queue: the operator is the bottleneck.
        others_quick = sum(s.ready and not s.slow for p, s in self._slots.items() if p is not process)
        if message.get("last") or (others_quick >= self._width and self._waiting):
            self._retire(process)
        else:
            self._after(process, _SPARE_IDLE_SECONDS, self._end_if_spare)
        self._dispatch()

    def _on_exit(self, process: Process, status: int) -> None:
        self._processes.discard(process)
        if (slot := self._retire(process)) is None:
            return
        # A worker that cannot start fails a job too, or it would be started again for ever.
        job = slot.job or (self._waiting.popleft() if self._waiting and not slot.ready else None)
        if job and not job.answer.done():
            job.answer.set_result({"exit": status})
        self._dispatch()
