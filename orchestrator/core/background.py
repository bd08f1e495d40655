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

_Job = tuple[str, contextvars.Context, Callable[[], Any], Future[Any]]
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
                self._do(inbox, inbox.get(timeout=_IDLE_SECONDS))
            except Empty:
                if self._idle.pop(inbox, True) is None:  # else a job is on its way
                    return

    def _do(self, inbox: SimpleQueue[_Job], job: _Job) -> None:
        name, variables, function, future = job
        threading.current_thread().name = name
        settle = variables.run(_run_job, function, future)
        self._idle[inbox] = None  # first, since whoever waits may have the next job ready
        settle()


_threads = _Threads()


def _run_job(function: Callable[[], T], future: Future[T]) -> Callable[[], None]:
    """Run `function`, and return what settles the future with its outcome."""
    try:
        try:
            return partial(future.set_result, function())
        finally:
            django_connections.close_all()
    except BaseException as error:
        return partial(future.set_exception, error)


def running_future() -> Future[Any]:
    """A future that can't be cancelled."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def in_thread(function: Callable[[], T], name: str) -> Future[T]:
    """Run `function` on a daemon thread, which can be abandoned if it never returns."""
    future: Future[T] = running_future()
    _threads.start((name, contextvars.copy_context(), function, future))
    return future


def on_this_thread(function: Callable[[], T], name: str, future: Future[T]) -> None:
    """Run `function` as `in_thread` would, but here and in the present context."""
    thread = threading.current_thread()
    own_name, thread.name = thread.name, name
    settle = _run_job(function, future)
    thread.name = own_name
    settle()
