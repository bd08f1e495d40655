"""The dispatcher for when there is no broker: a queue and threads in this process."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection

from orchestrator.core.queues import PRIORITIES
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.store.upkeep import Lost


class ThreadDispatcher:
    """A pool of threads that act on wake-ups in order of priority.

    Unlike those of a ThreadPoolExecutor, its threads don't keep the program from exiting, and a
    wake-up that is already waiting isn't queued twice.
    """

    def __init__(self, size: int, queues: Collection[str | None] = (None,)) -> None:
        """In `queues`, None stands for every queue."""
        self._queues = queues
        self._size = size
        self._handle: Callable[[Wakeup], None] | None = None
        self._waiting: list[OrderedDict[tuple[str, int | None], Wakeup]]
        self._waiting = [OrderedDict() for _ in PRIORITIES]
        self._changed = threading.Condition()
        self._threads = self._idle = 0
        self._last_taken = [-math.inf for _ in PRIORITIES]

    def open(self, handle: Callable[[Wakeup], None]) -> None:
        self._handle = handle

    def close(self) -> None:
        with self._changed:
            self._handle = None
            self._waiting = [OrderedDict() for _ in PRIORITIES]
            self._changed.notify_all()

    def join(self, timeout: float) -> bool:
        """Wait for the threads to end after `close`, and return whether they did so in time."""
        with self._changed:
            return self._changed.wait_for(lambda: self._threads == 0, timeout)

    def send(self, wakeup: Wakeup) -> None:
        with self._changed:
            if self._handle is None or not {None, wakeup.queue} & set(self._queues):
                return
            self._waiting[wakeup.rank].setdefault((wakeup.run_id, wakeup.step), wakeup)
            if sum(map(len, self._waiting)) > self._idle and self._threads < self._size:
                self._threads += 1
                threading.Thread(target=self._serve, name="orchestrator-slot", daemon=True).start()
            self._changed.notify()

    def may_skip(self, wakeup: Wakeup) -> bool:
        return self._handle is not None and (self._threads < self._size or not any(self._waiting))

    def ring(self, run_id: str) -> None:
        """Do nothing, since this dispatcher reaches no other process."""

    def lost(self, now: float) -> Lost:
        """No other process can send here, so whatever isn't in the queue is as good as lost."""
        return {
            (queue, rank): self._last_taken[rank] if waiting else math.inf
            for queue in self._queues
            for rank, waiting in enumerate(self._waiting)
        }

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._idle += 1
                self._changed.wait_for(lambda: any(self._waiting) or self._handle is None)
                self._idle -= 1
                if (handle := self._handle) is None:
                    self._threads -= 1
                    self._changed.notify_all()
                    return
                _, wakeup = next(filter(None, self._waiting)).popitem(last=False)
                self._last_taken[wakeup.rank] = wakeup.sent_at
            handle(wakeup)
