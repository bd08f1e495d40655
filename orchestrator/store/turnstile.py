"""The line in which a process's threads wait for its connections, first come first served.

SQLAlchemy's pool lets a newcomer take a connection from under those that wait. With hundreds of
steps, some then waited until their drafts were too old, and each refused draft added to the load.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator

import sqlalchemy as sa

PATIENCE_SECONDS = 30.0


class Turnstile:
    def __init__(self, places: int) -> None:
        self._free = places
        self._lock = threading.Lock()
        self._line: deque[threading.Lock] = deque()
        self._inside: set[int] = set()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Take a place, unless this thread has one. Raises as the pool does if none comes."""
        if (thread := threading.get_ident()) in self._inside:
            yield
            return
        self._enter()
        try:
            self._inside.add(thread)
            yield
        finally:
            self._inside.discard(thread)
            self._leave()

    def _enter(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            ticket = threading.Lock()
            ticket.acquire()
            self._line.append(ticket)
        try:
            if not ticket.acquire(timeout=PATIENCE_SECONDS):
                raise sa.exc.TimeoutError(f"no connection came free in {PATIENCE_SECONDS:g} s")
        except BaseException:  # such as Ctrl-C
            with self._lock:
                if is_in_line := ticket in self._line:
                    self._line.remove(ticket)
            if not is_in_line:  # its turn came just then
                self._leave()
            raise

    def _leave(self) -> None:
        with self._lock:
            if self._line:
                self._line.popleft().release()
            else:
                self._free += 1
