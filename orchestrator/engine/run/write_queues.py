"""The queue in which one process's steps wait to write to the same run.

They would wait for the run's lock anyway. Waiting here takes no connection from the pool, and
each finds the cache as the one before left it, so that its draft is not refused.
"""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

_PATIENCE_SECONDS = 1.0


@dataclass
class _Queue:
    head: threading.Lock = field(default_factory=threading.Lock)
    """The next in line holds this. Only it has a timeout, or all would wake together."""
    writer: threading.Lock = field(default_factory=threading.Lock)


class WriteQueues:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queues: WeakValueDictionary[str, _Queue] = WeakValueDictionary()
        self._to_claim: set[tuple[str, int]] = set()

    @contextlib.contextmanager
    def turn(self, run_id: str) -> Iterator[None]:
        """Wait for the writers ahead. Only speed depends on that, so one that hangs is passed."""
        with self._lock:
            queue = self._queues.setdefault(run_id, _Queue())
        with queue.head:
            while not (writer := queue.writer).acquire(timeout=_PATIENCE_SECONDS):
                queue.writer = threading.Lock()
        try:
            yield
        finally:
            writer.release()

    @contextlib.contextmanager
    def turn_to_claim(self, run_id: str, step: int) -> Iterator[bool]:
        """Like `turn`, but gives False at once if another thread is waiting to claim that step.

        The sweep sends a step again when it has left its queue and is still unclaimed.
        """
        with self._lock:
            is_first = (run_id, step) not in self._to_claim
            self._to_claim.add((run_id, step))
        if not is_first:
            yield False
            return
        with self.turn(run_id):
            self._to_claim.remove((run_id, step))
            yield True
