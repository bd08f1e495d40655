"""Deadlines that are seldom reached, all watched by one thread."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator

_TICK_SECONDS = 0.05


class Alarms:
    """The watcher looks at intervals, so that setting an alarm wakes no thread."""

    _is_watched: bool

    def __init__(self) -> None:
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    @contextlib.contextmanager
    def at(self, due: float, ring: Callable[[], None]) -> Iterator[None]:
        """Call `ring` at each tick from the monotonic time `due` on. It must not raise."""
        with self._lock:
            if not self._is_watched:
                threading.Thread(target=self._watch, name="orchestrator-alarm", daemon=True).start()
                self._is_watched = True
            self._due[ring] = due
        try:
            yield
        finally:
            self._due.pop(ring, None)

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                if not (alarms := self._due.copy()):
                    self._is_watched = False
                    return
            now = time.monotonic()
            for ring in [ring for ring, due in alarms.items() if due <= now]:
                ring()

    def _forget(self) -> None:
        self._lock, self._is_watched = threading.Lock(), False
        self._due: dict[Callable[[], None], float] = {}
