"""Having the work that overlapped in a recorded run end in the same order again."""

import bisect
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from orchestrator.core.recordings import RecordedRun

_LOOK_SECONDS = 0.05
_PATIENCE_SECONDS = 3.0
"""Work that makes no progress for this long is taken to be gone from the replay."""


class _End(NamedTuple):
    time: float
    work: int


class Order:
    """Its work is one run's recorded calls and steps, each known by its `id()`."""

    def __init__(self, run: RecordedRun) -> None:
        ends = [_End(c.finished, id(c)) for c in run.calls if c.finished and c.is_played]
        self._step_ends = sorted(_End(s.ended, id(s)) for s in run.steps if s.ended)
        self._ends = sorted(ends + self._step_ends)
        self._steps_over, self._moved_at = 0, 0.0
        self._over: set[int] = set()
        self._changed = threading.Condition()

    def wait_for_others(self, began: float, ended: float, gives_up: Callable[[], bool]) -> None:
        """Wait for the work that ended between these times, and for the steps that ended before.

        After a crash, steps may overlap that did not when they were recorded.
        """
        first = bisect.bisect_right(self._ends, began, key=lambda end: end.time)
        last = bisect.bisect_left(self._ends, ended, key=lambda end: end.time)
        others = {end.work for end in self._ends[first:last]}
        with self._changed:
            others, since = others | self._steps_left(ended), time.monotonic()
            while (others := others - self._over) and not gives_up():
                self._changed.wait(_LOOK_SECONDS)
                is_stuck = time.monotonic() - max(since, self._moved_at) > _PATIENCE_SECONDS
                if is_stuck and not gives_up():  # in a crash, the others are only cut off
                    self._over |= others
                    self.note_over()

    def _steps_left(self, before: float) -> set[int]:
        ends = self._step_ends
        while self._steps_over < len(ends) and ends[self._steps_over].work in self._over:
            self._steps_over += 1
        last = bisect.bisect_left(ends, before, key=lambda end: end.time)
        return {end.work for end in ends[self._steps_over : last]}

    def note_over(self, *work: object) -> None:
        with self._changed:
            self._over.update(map(id, work))
            self._moved_at = time.monotonic()
            self._changed.notify_all()
