"""Having the work that overlapped in a recorded run end in the same order again."""

import bisect
import threading
from collections.abc import Callable
from typing import NamedTuple

from orchestrator.core.recordings import RecordedRun

_PATIENCE_SECONDS = 1.0
"""Work that makes no progress for this long is taken to be gone from the replay."""


class _End(NamedTuple):
    time: float
    work: int


class Order:
    """Its work is one run's recorded calls and steps, each known by its `id()`."""

    def __init__(self, run: RecordedRun) -> None:
        ends = [_End(c.finished, id(c)) for c in run.calls if c.finished and c.is_played]
        self._ends = sorted([*ends, *(_End(s.ended, id(s)) for s in run.steps if s.ended)])
        self._over: set[int] = set()
        self._changed = threading.Condition()

    def wait_for_others(self, began: float, ended: float, gives_up: Callable[[], bool]) -> None:
        """Wait for the work that ended between these times."""
        first = bisect.bisect_right(self._ends, began, key=lambda end: end.time)
        last = bisect.bisect_left(self._ends, ended, key=lambda end: end.time)
        others = {end.work for end in self._ends[first:last]}
        with self._changed:
            while (others := others - self._over) and not gives_up():
                if not self._changed.wait(_PATIENCE_SECONDS):
                    self._over |= others
                    self._changed.notify_all()

    def note_over(self, *work: object) -> None:
        with self._changed:
            self._over.update(map(id, work))
            self._changed.notify_all()
