"""Keeping a process from forking while its other threads are at work.

A child inherits their locks as they stand, such as that of a module which is being imported, and
would wait on them for ever.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

_PATIENCE_SECONDS = 5.0
"""Work that takes longer is waiting for a server, and holds no lock that a child needs."""


class ForkGuard:
    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def arm(self) -> None:
        """From now on, have each fork wait for a moment when no thread is `at_work`."""
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._await_rest, after_in_parent=self._go_on)

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        with self._changed:
            self._working.add(thread := threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                self._working.discard(thread)
                self._changed.notify_all()

    def _await_rest(self) -> None:
        self._changed.acquire()
        self._changed.wait_for(lambda: self._working <= {threading.get_ident()}, _PATIENCE_SECONDS)

    def _go_on(self) -> None:
        self._changed.release()

    def _reset(self) -> None:
        self._changed, self._working = threading.Condition(), set[int]()


fork_guard = ForkGuard()
