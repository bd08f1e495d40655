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
