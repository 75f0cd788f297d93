"""Which worker runs which job. One worker does all while jobs are quick; a slow job gets the others a second.

A heavy flow's slow jobs go to workers of low priority, and one of ordinary priority stays warm for everyone else.
"""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Self

from outlast.api.objects import Obj
from outlast.sandbox.process import Process
from outlast.turns.flows import Flow, Flows
from outlast.turns.line import Line
from outlast.turns.turn import Turn, along

WORKERS = 3
_PATIENCE_SECONDS = 0.25  # about what starting another worker takes
_HABIT = 2  # long jobs in a row. One may be long only because its worker had the template to compile
_LONG_SECONDS, _WARY_SECONDS = 0.08, 30.0  # after a job that long, a flow stays out of light flows' way for this long
_SPARE_IDLE_SECONDS = 3.0
_STUCK_SECONDS = 120.0  # by the clock, for a worker that uses no CPU, having been stopped, say
_REMEMBERED_SLOW = 1000
_EVICTED = "it was stopped because the sandbox's workers together ran short of memory"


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
    turn: Turn | None = None  # of the pass that waits for it
    is_large: bool = False  # it takes much memory, so only one such runs at each priority
    flow: Flow = field(init=False)
    charged: float | None = None  # while it runs: until when its flow has paid for it
    is_long: bool = False

    @property
    def is_lowered(self) -> bool:
        flow = self.flow
        if self.turn is None or not flow.is_heavy:
            return False
        return flow.long_jobs >= _HABIT or (
            time.monotonic() < flow.long_job_at + _WARY_SECONDS and self.turn.must_share
        )

    def charge(self) -> None:
        now = time.monotonic()
        self.flow.charge(seconds := now - (self.charged or now))
        if seconds > _LONG_SECONDS and not self.is_long:
            self.is_long, self.flow.long_job_at = True, now
            self.flow.long_jobs += 1
        self.charged = now


@dataclass(eq=False)
class _Slot:
    lowered: bool  # a process cannot raise its priority again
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
        self._waiting: Line[Job] = Line()
        self._flows = Flows()  # of jobs that no pass waits for
        self._slots: dict[Process, _Slot] = {}
        self._processes: set[Process] = set()  # also those that are on their way out
        self._slow: dict[str, None] = {}  # code whose last job was slow; its jobs wait behind their flow's others
        self._starts: set[asyncio.Task[None]] = set()

    def submit(self, job: Job) -> None:
        job.flow = job.turn.flow if job.turn else self._flows.named(job.tenant)
        self._waiting.push(job.flow, job, first=job.code not in self._slow)
        job.answer.add_done_callback(lambda _: self._waiting.discard(job))
        self._dispatch()

    def warm(self) -> asyncio.Future[list[None]]:
        """Start a worker if there is none. The result is done once its process exists."""
        if not self._slots:
            self._start(lowered=False)
        return asyncio.gather(*self._starts)

    def running(self) -> dict[Process, Job | None]:
        """Each worker, with its job."""
        return {process: slot.job for process, slot in self._slots.items()}

    def evict(self, process: Process) -> None:
        """End a worker to get its memory back. Its job's answer says so."""
        if (slot := self._retire(process)) and slot.job and not slot.job.answer.done():
            slot.job.answer.set_result({"exit": -signal.SIGKILL, "evicted": True, "message": _EVICTED})
        self._dispatch()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        for job in (*self._waiting, *self._jobs()):
            job.answer.cancel()
            self._waiting.discard(job)
        for task in self._replies:
            task.cancel()
        await asyncio.gather(*self._starts)
        for process in list(self._slots):
            self._retire(process)
        await asyncio.gather(*(process.ended for process in self._processes))

    def _jobs(self) -> list[Job]:
        return [slot.job for slot in self._slots.values() if slot.job]

    def _may_run(self, job: Job) -> bool:
        """A tenant's template gets one worker, and no tenant or template all, so runaways leave a worker for others."""
        if job.answer.done() or any((other.tenant, other.code) == (job.tenant, job.code) for other in self._jobs()):
            return False
        is_lowered = job.is_lowered
        running = [slot.job for slot in self._slots.values() if slot.job and slot.lowered == is_lowered]
        if job.is_large and any(other.is_large for other in running):
            return False
        same_code = sum(other.code == job.code for other in running)
        same_tenant = sum(other.tenant == job.tenant for other in running)
        most = 1 if is_lowered and job.turn and job.turn.must_share else WORKERS - 1
        return same_code < WORKERS - 1 and same_tenant < most

    def _dispatch(self) -> None:
        while self._waiting:
            idle = {slot.lowered: process for process, slot in self._slots.items() if slot.ready and not slot.job}
            wanted: set[bool] = set()

            def fits(job: Job, idle: dict[bool, Process] = idle, wanted: set[bool] = wanted) -> bool:
                is_lowered = job.is_lowered
                if (is_lowered in wanted and is_lowered not in idle) or not self._may_run(job):
                    return False
                wanted.add(is_lowered)
                return is_lowered in idle

            if not idle and not (self._has_room(lowered=False) or self._has_room(lowered=True)):
                return
            if (job := self._waiting.pop(fits=fits)) is None:
                for lowered in sorted(wanted):
                    self._add_worker(lowered, idle.get(not lowered))
                return
            self._assign(job, idle[job.is_lowered] if job.is_lowered in idle else next(iter(idle.values())))

    def _has_room(self, *, lowered: bool) -> bool:
        """Whether another worker of this priority would help."""
        alike = [slot for slot in self._slots.values() if slot.lowered == lowered]
        return len(alike) < WORKERS - lowered and sum(not slot.slow for slot in alike) < self._width

    def _add_worker(self, lowered: bool, unneeded: Process | None = None) -> None:
        if not self._has_room(lowered=lowered):
            return
        # An idle worker of the other priority makes way, unless it is the last that light flows have.
        if len(self._slots) >= WORKERS and unneeded and not self._is_last(unneeded):
            self._retire(unneeded)
        if len(self._slots) < WORKERS:
            self._start(lowered)

    def _is_last(self, process: Process) -> bool:
        """Whether a light flow's job would find no other worker that is soon free."""
        others = (slot for other, slot in self._slots.items() if other is not process)
        return not self._slots[process].lowered and all(slot.lowered or slot.slow for slot in others)

    def _assign(self, job: Job, process: Process) -> None:
        slot = self._slots[process]
        slot.job = job
        job.charge()
        self._after(process, _PATIENCE_SECONDS, self._lose_patience)
        process.send(job.compose(slot.memory))
        if slot.lowered:
            self._keep_one_warm(job)

    def _keep_one_warm(self, job: Job) -> None:
        """For light flows. Helm's workers are large, so for those only while such a flow is about."""
        is_needed = job.turn is not None and (self._linger is None or job.turn.must_share)
        if is_needed and all(slot.lowered or slot.slow for slot in self._slots.values()):
            self._add_worker(lowered=False)

    def _start(self, lowered: bool) -> None:
        process = Process(self._on_message, self._on_exit)
        self._slots[process] = _Slot(lowered)
        self._processes.add(process)
        task = asyncio.create_task(self._launch(process, lowered))
        self._starts.add(task)
        task.add_done_callback(self._starts.discard)

    async def _launch(self, process: Process, lowered: bool) -> None:
        try:
            await process.start(lowered=lowered)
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
        slot.job.charge()
        self._slow[slot.job.code] = None
        if len(self._slow) > _REMEMBERED_SLOW:
            del self._slow[next(iter(self._slow))]
        self._after(process, _STUCK_SECONDS, Process.kill)
        if slot.job.flow.long_jobs >= _HABIT:
            self._keep_one_warm(slot.job)
        self._dispatch()

    def _end_if_spare(self, process: Process) -> None:
        if not self._is_last(process):
            self._end(process)
        elif len(self._slots) > 1:
            self._after(process, _SPARE_IDLE_SECONDS, self._end_if_spare)
        elif self._linger is not None:
            self._after(process, self._linger, self._end_unless_needed)

    def _end_unless_needed(self, process: Process) -> None:
        (self._end_if_spare if len(self._slots) > 1 else self._end)(process)

    def _end(self, process: Process) -> None:
        self._retire(process)
        self._dispatch()

    async def _reply(self, process: Process, job: Job, question: Obj) -> None:
        assert job.reply is not None
        reply = await job.reply(question)
        if (slot := self._slots.get(process)) and slot.job is job:
            process.send(reply)

    def _retire(self, process: Process) -> _Slot | None:
        slot = self._slots.pop(process, None)
        if slot and slot.timer:
            slot.timer.cancel()
        if slot and slot.job:
            slot.job.charge()
        process.kill()
        return slot

    def _on_message(self, process: Process, message: Obj) -> None:
        if (slot := self._slots.get(process)) is None:
            process.kill()  # it was retired before its process existed
            return
        if (job := slot.job) and "question" in message:
            task = asyncio.create_task(along(self._reply(process, job, message["question"]), job.turn))
            self._replies.add(task)
            task.add_done_callback(self._replies.discard)
            return
        if job:
            job.charge()
            if not job.answer.done():
                job.answer.set_result(message)
            if not slot.slow:
                self._slow.pop(job.code, None)
            if not job.is_long:
                job.flow.long_jobs = 0
        slot.ready, slot.job, slot.slow = True, None, False
        # More quick ones than the width are too many, however long the queue: the operator is the bottleneck.
        alike = (s for p, s in self._slots.items() if p is not process and s.lowered == slot.lowered)
        if message.get("last") or (sum(s.ready and not s.slow for s in alike) >= self._width and self._waiting):
            self._retire(process)
        else:
            self._after(process, _SPARE_IDLE_SECONDS, self._end_if_spare)
        self._dispatch()

    def _on_exit(self, process: Process, status: int) -> None:
        self._processes.discard(process)
        if (slot := self._retire(process)) is None:
            return
        # A worker that cannot start fails a job too, or it would be started again for ever.
        job = slot.job or (None if slot.ready else self._waiting.pop())
        if job and not job.answer.done():
            job.answer.set_result({"exit": status})
        self._dispatch()
