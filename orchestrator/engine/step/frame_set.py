"""All the frames of one claim, and the ways in which they come to an end together."""

import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from orchestrator.core.step import ClaimLost, Interruption
from orchestrator.engine.step.forgotten import FailedAttempt
from orchestrator.engine.step.scheduler import Patience, Scheduler

GRACE_SECONDS = 30.0
"""How long a step's end waits for a cancelled call. A `once` call has until the step's timeout."""
_MOST_REFUSALS = 100


class Withdrawn(Interruption):
    """The call has been cancelled, or the function that made it has ended."""


class PutAside(Interruption):
    """The step can't go on until one of its waits ends."""

    def __init__(self, *, is_guess: bool) -> None:
        self.is_guess = is_guess


class Keeper(Protocol):
    """What frames need of the journal. It is called under their lock, so it only takes notes."""

    def count(self, call: Any) -> None: ...

    def cancel(self, call: Any) -> bool: ...

    def revive(self, call: Any) -> None: ...

    def may_put_aside(self) -> bool: ...


class OpenFrame(Protocol):
    scheduler: Scheduler

    def poke(self) -> None: ...

    def give_way(self, *, is_guess: bool) -> None: ...

    def close(self, refusal: Interruption) -> None: ...


class RunningCall(Protocol):
    cancelled_at: float | None
    runs_once_tool: bool


class FrameSet:
    def __init__(
        self, keeper: Keeper, patience: Patience, stir: Callable[[], None], *, is_amended: bool
    ) -> None:
        """`stir` wakes the step's supervisor, who calls `tick` and acts on `ending`."""
        self.keeper, self.patience, self._stir = keeper, patience, stir
        self.is_amended = is_amended
        """Whether an operator has given the step other functions, which may make fewer calls."""
        self.lock = threading.RLock()
        self.running: set[RunningCall] = set()
        """The calls that have a thread."""
        self.halted: Interruption | None = None
        """Why the step will end once no call is at work. No new call starts meanwhile."""
        self.ending: Interruption | None = None
        self.attempt = FailedAttempt()
        """What a retry needs to know, in case the step's function raises."""
        self._open: dict[OpenFrame, None] = {}
        self._watched: dict[OpenFrame, None] = {}
        self._has_run = threading.Condition(self.lock)
        self._refusals = 0
        self._is_out_of_time = False

    def add(self, frame: OpenFrame) -> None:
        self._open[frame] = None

    def remove(self, frame: OpenFrame) -> None:
        self._open.pop(frame, None)
        self._watched.pop(frame, None)

    def keep_watching(self, frame: OpenFrame, is_wanted: bool) -> None:
        if not is_wanted:
            self._watched.pop(frame, None)
        elif frame not in self._watched:
            self._watched[frame] = None
            if len(self._watched) == 1:
                self._stir()

    def tick(self) -> bool:
        """Let time take its effect. Returns whether any frame needs another tick."""
        with self.lock:
            for frame in list(self._watched):
                frame.poke()
            return bool(self._watched)

    def halt(self, reason: Interruption) -> None:
        with self.lock:
            if isinstance(reason, ClaimLost):  # nothing that is at work could be of use
                self.end(reason)
            self.halted = self.halted or reason
            self._stir()

    def put_aside(self, *, is_guess: bool) -> None:
        if self._stragglers():
            return
        if self.halted or self._is_out_of_time or self.keeper.may_put_aside():
            self.end(self.halted or PutAside(is_guess=is_guess))

    def run_out_of_time(self) -> None:
        """Put the step aside if only plain code keeps it from that, since waiting never fails."""
        with self.lock:
            self._is_out_of_time = True
            for frame in reversed(list(self._open)):
                if frame in self._open and frame.scheduler.is_idle:
                    frame.give_way(is_guess=True)

    def end(self, reason: Interruption) -> None:
        """Close every frame. From then on, `ctx` refuses all calls."""
        with self.lock:
            if self.ending is None:
                self.ending = reason
                for frame in list(self._open):
                    frame.close(reason)
                self._has_run.notify_all()
                self._stir()

    def still_answers(self) -> bool:
        """Count a refusal. Code that catches everything in a loop would spin on them for ever."""
        self._refusals += 1
        return self._refusals <= _MOST_REFUSALS

    def failed(self, arose_after: int, ended_after: int) -> None:
        first, last = self.attempt.turns or (arose_after, ended_after)
        self.attempt.turns = min(first, arose_after), max(last, ended_after)

    def has_run(self, call: RunningCall) -> None:
        with self.lock:
            self.running.discard(call)
            if not self.running or call.cancelled_at is not None:
                self._has_run.notify_all()

    def drain(self) -> None:
        """Wait for the calls that were cancelled at work, so that they are recorded in time."""
        with self.lock:
            while self.ending is None and self._stragglers():
                self._has_run.wait(1)

    def await_threads(self, seconds: float) -> None:
        with self.lock:
            self._has_run.wait_for(lambda: not self.running, seconds)

    def _stragglers(self) -> bool:
        since = float("inf") if self._is_out_of_time else time.monotonic() - GRACE_SECONDS
        return any(
            call.cancelled_at is not None and (call.runs_once_tool or call.cancelled_at > since)
            for call in self.running
        )
