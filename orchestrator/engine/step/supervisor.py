"""The step's supervisor, which serves its journal while its code runs on another thread.

For code that has ended without needing one, it only gives the outcome. See `slots.py`.
"""

import contextlib
import math
import time
from concurrent.futures import Future
from typing import Any, TypeVar

from orchestrator.core.step import ClaimLost
from orchestrator.engine.step.claim import TimedOut
from orchestrator.engine.step.frame_set import Withdrawn
from orchestrator.engine.step.journal import StepJournal

T = TypeVar("T")

UNWINDING_SECONDS = 2.0
_TICK_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 86400.0


def supervise(journal: StepJournal, body: Future[T]) -> T:
    """Return what the step's code returns, or raise the interruption that cuts it short."""
    claim, frames = journal.claim, journal.frames
    try:
        _serve_until_over(journal, body)
        if body.done() and frames.ending is None:
            return body.result()
        is_orderly = frames.ending is not None and not isinstance(frames.ending, ClaimLost)
        claim.interrupt(frames.ending or ClaimLost())
        frames.end(reason := claim.interrupted.result())
        if is_orderly:
            _await_unwinding(journal, body)
        raise reason
    finally:
        if not body.done():
            claim.interrupt(ClaimLost())
        frames.end(Withdrawn())


def _serve_until_over(journal: StepJournal, body: Future[Any]) -> None:
    claim, frames, stirred = journal.claim, journal.frames, journal.claim.stirred
    body.add_done_callback(lambda _: stirred.set())
    wait = math.inf
    while not (body.done() or frames.ending or claim.interrupted.done()):
        if (time_left := claim.ends_at - time.monotonic()) <= 0:
            frames.run_out_of_time()
            claim.interrupt(frames.ending or TimedOut())
            return
        stirred.wait(min(wait, time_left, _LONGEST_WAIT_SECONDS))
        stirred.clear()
        if not (body.done() or frames.ending or claim.interrupted.done()):
            wait = journal.serve()
            wait = min(wait, _TICK_SECONDS) if journal.tick() else wait


def _await_unwinding(journal: StepJournal, body: Future[Any]) -> None:
    """Give plain code in a `finally` time to run, since the process may be about to exit."""
    until = time.monotonic() + UNWINDING_SECONDS
    with contextlib.suppress(TimeoutError):
        body.exception(UNWINDING_SECONDS)
    journal.frames.await_threads(until - time.monotonic())
