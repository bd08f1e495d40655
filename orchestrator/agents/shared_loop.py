"""The event loop that users' coroutines share, and what happens when one of them blocks it.

Clients and pools belong to the loop that first used them, so every coroutine goes to the first
loop, and waits there through a short block. Once waiting would cost too much, a coroutine that has
not started moves to a spare loop. One that has started can't move, so its step is parked and runs
again.
"""

import asyncio
import contextlib
import contextvars
import logging
import os
import sys
import threading
import time
from collections.abc import Awaitable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from orchestrator.core.background import start_loop
from orchestrator.core.forked_children import ending_forked_children
from orchestrator.core.step import Park, Step
from orchestrator.core.task_watch import WatchedLoop

logger = logging.getLogger(__name__)

LONGEST_WAIT_TO_BEGIN = 5.0
LONGEST_WAIT_MIDWAY = 60.0
"""This is longer, because parking a step cuts off the calls that it has in flight."""
_TICK_SECONDS = 0.25
_SECONDS_TO_UNWIND = 1.5

Ending = tuple[Any, BaseException | None]
"""What a coroutine returned, or else what it raised."""

_running_step: contextvars.ContextVar[int] = contextvars.ContextVar("running_step", default=0)
"""The running step's `id`. A task that outlives the step must not keep the step in memory."""


def await_for(step: Step, awaitable: Awaitable[Any]) -> Ending:
    """Await on the shared loop, in the caller's context. An interruption of the step cancels it."""
    job = _Job(step, awaitable)
    _loops.place(job)
    try:
        return step.wait(job.ending)
    finally:
        if job.ending.cancelled() and job.has_started:
            job.has_unwound.wait(
                _SECONDS_TO_UNWIND
            )  # so that a `finally` runs before the step ends
        # A worker counts the threads of steps that hang, and exits when there are too many.
        while job.loop.blocked_for and job.loop.blocker == id(step) and job.ending.cancelled():
            time.sleep(_TICK_SECONDS)


@dataclass(eq=False)
class _Job:
    step: Step
    awaitable: Awaitable[Any]
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    ending: Future[Ending] = field(default_factory=Future)
    loop: "_Loop" = field(init=False)
    task: asyncio.Task[None] | None = None
    has_started: bool = False
    has_unwound: threading.Event = field(default_factory=threading.Event)

    def can_wait_for(self, loop: "_Loop") -> bool:
        """Whether to stay on this loop. A block may use at most half the time the step had left."""
        longest = LONGEST_WAIT_MIDWAY if self.has_started else LONGEST_WAIT_TO_BEGIN
        return not loop.blocked_for or loop.blocked_for < min(longest, self.step.time_left())

    def end(self, value: Any, error: BaseException | None) -> None:
        with contextlib.suppress(InvalidStateError):  # its step no longer waits for it
            self.ending.set_result((value, error))


class _Loop:
    """An event loop, with a thread that watches whether it still answers."""

    def __init__(self) -> None:
        self.blocked_for = 0.0
        self._jobs: set[_Job] = set()
        self._jobs_lock = threading.Lock()
        self._steps: WeakKeyDictionary[asyncio.Task[Any], int] = WeakKeyDictionary()
        self._loop = start_loop("orchestrator-functions", WatchedLoop)
        self._loop.set_task_factory(self._make_task)
        # With asyncio's few threads, some `to_thread` calls that hang would hold up all others.
        self._loop.set_default_executor(ThreadPoolExecutor(sys.maxsize, "orchestrator-to-thread"))
        threading.Thread(target=self._watch, name="orchestrator-loop-watch", daemon=True).start()

    @property
    def blocker(self) -> int | None:
        """The `id` of the step whose task is running at this moment."""
        task = asyncio.current_task(self._loop)
        return None if task is None else self._steps.get(task)

    def add(self, job: _Job) -> None:
        def start() -> None:
            _running_step.set(id(job.step))
            self._loop.create_task(self._run(job))

        def forget(ending: Future[Ending]) -> None:
            with self._jobs_lock:
                self._jobs.discard(job)
            if job.task is not None:
                self._loop.call_soon_threadsafe(job.task.cancel)

        with self._jobs_lock:
            job.loop = self
            self._jobs.add(job)
        job.ending.add_done_callback(forget)
        self._loop.call_soon_threadsafe(start, context=job.context.copy())

    async def _run(self, job: _Job) -> None:
        with self._jobs_lock:
            if job not in self._jobs:  # it was moved or cancelled while it waited
                return
            job.has_started, job.task = True, asyncio.current_task()
        try:
            with ending_forked_children():
                ending: Ending = await job.awaitable, None
        except BaseException as error:
            ending = None, error
        job.task = None
        job.has_unwound.set()
        job.end(*ending)

    def _make_task(
        self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any
    ) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        self._steps[task] = _running_step.get()
        return task

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            answered = threading.Event()
            self._loop.call_soon_threadsafe(answered.set)
            # Counted in ticks, since a process that was frozen as a whole has no blocked loop.
            while not answered.wait(_TICK_SECONDS):
                self.blocked_for += _TICK_SECONDS
                self._rescue()
            self.blocked_for = 0.0

    def _rescue(self) -> None:
        with self._jobs_lock:
            blocker = self.blocker
            harmed = {
                job for job in self._jobs if id(job.step) != blocker and not job.can_wait_for(self)
            }
            self._jobs -= harmed
        if harmed:
            logger.warning(
                "an async function has blocked the shared event loop for %.0f s, so others go on "
                "in a spare one. Make it a plain `def`, or put what blocks in asyncio.to_thread.",
                self.blocked_for,
            )
        for job in harmed:
            if job.has_started:
                job.end(None, Park(delay=0))
            else:
                _loops.place(job)


class _Loops:
    """The first loop, and as many spare ones as have ever been blocked at one time."""

    def __init__(self) -> None:
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def place(self, job: _Job) -> None:
        with self._lock:
            if (loop := next(filter(job.can_wait_for, self._all), None)) is None:
                self._all.append(loop := _Loop())
        loop.add(job)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._all: list[_Loop] = []


# Separate from the models' loop, where a coroutine that blocks would stall every model call.
_loops = _Loops()
