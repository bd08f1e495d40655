"""Detecting that a step calls a `once` or `approval` tool directly, and not by `ctx.call`."""

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

_A_STEP = object()

in_step: ContextVar[bool] = ContextVar("in_step", default=False)
_being_called: ContextVar[Callable[..., Any] | None] = ContextVar("being_called", default=None)
_in_progress: list[object] = []
"""The running steps and journalled functions, for threads that inherit no context variables."""
_started_by_steps = weakref.WeakValueDictionary[int, threading.Thread]()
"""The threads that steps started, by `id`, since a subclass of Thread need not be hashable."""


def is_direct(function: Callable[..., Any]) -> bool:
    if in_step.get():
        return _being_called.get() != function
    # A wrapper that the journal has called may run the function on a thread, as for a timeout.
    return _is_a_steps_thread() and function not in _in_progress


@contextlib.contextmanager
def inside_a_step() -> Iterator[None]:
    in_step.set(True)
    with _noted(_A_STEP):
        yield


@contextlib.contextmanager
def by_the_journal(function: Callable[..., Any]) -> Iterator[None]:
    token = _being_called.set(function)
    try:
        with _noted(function):
            yield
    finally:
        _being_called.reset(token)


@functools.cache
def follow_threads() -> None:
    """Note the threads that steps start, which don't inherit their context.

    Python 3.11 has no hook for this, so `Thread.start` is wrapped, as tracing libraries do.
    """
    start = threading.Thread.start

    @functools.wraps(start)
    def note_and_start(thread: threading.Thread) -> None:
        if in_step.get() or _is_a_steps_thread():
            _started_by_steps[id(thread)] = thread
        start(thread)

    threading.Thread.start = note_and_start  # type: ignore[assignment,method-assign]


def _is_a_steps_thread() -> bool:
    """Whether a step started this thread, and one is running. A pool's threads outlive steps."""
    return _A_STEP in _in_progress and id(threading.current_thread()) in _started_by_steps


@contextlib.contextmanager
def _noted(work: object) -> Iterator[None]:
    _in_progress.append(work)
    try:
        yield
    finally:
        _in_progress.remove(work)
