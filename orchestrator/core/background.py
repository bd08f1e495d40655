"""Running functions and coroutines beside the thread that waits for them."""

import asyncio
import contextlib
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from orchestrator.core import django_connections

T = TypeVar("T")

_Job = tuple[str, Callable[[], Any], Future[Any]]
_IDLE_SECONDS = 0.5


def in_coroutine() -> bool:
    """Whether this thread is running an event loop, which must not be blocked."""
    try:
        return asyncio.get_running_loop() is not None
    except RuntimeError:
        return False


def start_loop(
    name: str, make: Callable[[], asyncio.AbstractEventLoop] = asyncio.new_event_loop
) -> asyncio.AbstractEventLoop:
    """A new loop on a daemon thread, which goes on whatever its tasks raise."""

    def run() -> None:
        while True:
            # asyncio gives these two to whoever awaits the task, and also lets them end the loop.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    loop = make()
    threading.Thread(target=run, name=name, daemon=True).start()
    return loop


class BackgroundLoop:
    """One long-lived loop, since async clients are bound to the loop that first used them."""

    _loop: asyncio.AbstractEventLoop | None

    def __init__(self, name: str) -> None:
        self._name = name
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        with self._starting:
            if self._loop is None:
                self._loop = start_loop(self._name)
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def _forget(self) -> None:
        self._starting = threading.Lock()
        self._loop = None


class _Threads:
    """A pool of daemon threads with no limit. An idle one waits a moment for the next job."""

    def __init__(self) -> None:
        self._idle: dict[SimpleQueue[_Job], None] = {}
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._idle.clear)

    def start(self, job: _Job) -> None:
        try:
            inbox, _ = self._idle.popitem()
        except KeyError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), daemon=True).start()
        inbox.put(job)

    def _serve(self, inbox: SimpleQueue[_Job]) -> None:
        while True:
            try:
                self._do(inbox, *inbox.get(timeout=_IDLE_SECONDS))
            except Empty:
                if self._idle.pop(inbox, True) is None:  # else a job is on its way
                    return

    def _do(
        self, inbox: SimpleQueue[_Job], name: str, function: Callable[[], T], future: Future[T]
    ) -> None:
        threading.current_thread().name = name
        try:
            settle = partial(future.set_result, function())
        except BaseException as error:
            settle = partial(future.set_exception, error)
        self._idle[inbox] = None  # first, since whoever waits may have the next job ready
        settle()


_threads = _Threads()


def _run_job(function: Callable[[], T]) -> T:
    try:
        return function()
    finally:
        django_connections.close_all()


def in_thread(function: Callable[[], T], name: str) -> Future[T]:
    """Run `function` on a daemon thread, which can be abandoned if it never returns."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    _threads.start((name, partial(contextvars.copy_context().run, _run_job, function), future))
    return future
