"""The Celery pool of our own app: threads, of which one may be left behind in code that hangs."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import Context, ContextVar
from functools import partial
from typing import Any

from celery.concurrency.base import BasePool, apply_target

from orchestrator.core.background import in_thread
from orchestrator.engine.step.slots import Slot, carry_on, see_through

_end_task: ContextVar[Callable[[], None] | None] = ContextVar("end_task", default=None)


def run_in_task(slot: Slot[None]) -> None:
    """Run a slot as the body of a Celery task, in whichever pool that is."""

    def then(end_task: Callable[[], None]) -> Slot[None]:
        task_thread = threading.current_thread()
        yield from slot
        if threading.current_thread() is not task_thread:  # so the task may never return
            end_task()

    if end_task := _end_task.get():
        carry_on(then(end_task))
    else:
        see_through(slot)


class SlotPool(BasePool):
    """A task ends when it returns, or when its slot has ended on another thread."""

    body_can_be_buffer, signal_safe = True, False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._changed = threading.Condition()
        self._waiting: deque[Callable[[], None]] = deque()
        self._busy = 0

    def on_apply(self, *task: Any, callback: Any, accept_callback: Any, **_: Any) -> None:
        self._waiting.append(partial(self._run, task, callback, accept_callback))
        self._start_next()

    def on_stop(self) -> None:
        with self._changed:
            self._waiting.clear()
            self._changed.wait_for(lambda: not self._busy)

    def _start_next(self) -> None:
        with self._changed:
            if not self._waiting or self._busy >= self.limit:
                return
            Context().run(in_thread, self._waiting.popleft(), "orchestrator-slot")
            self._busy += 1

    def _run(
        self, task: tuple[Any, Any, Any], report: Callable[[Any], None], on_accept: Any
    ) -> None:
        began, unended = time.monotonic(), threading.Lock()

        def end(outcome: Any = None) -> None:
            """Celery's outcome of a task is whether it failed, its result and its seconds."""
            if unended.acquire(blocking=False):
                with self._changed:
                    self._busy -= 1
                    self._changed.notify_all()
                report(outcome or (False, None, time.monotonic() - began))
                self._start_next()

        _end_task.set(end)
        try:
            apply_target(*task, end, on_accept)
        finally:
            end()
