"""Work that is done in the background whenever someone asks for it."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 1.0


class Chore:
    """A thread that exists only while there is work. Requests that pile up are served as one."""

    def __init__(self, name: str, *, pause: float = 0) -> None:
        """`pause` is the rest after each round."""
        self._name, self._pause = name, pause
        self._asked = threading.Condition()
        self._work: Callable[[], None] | None = None
        self._has_thread = False

    def ask(self, work: Callable[[], None]) -> None:
        """Have `work` called soon, in place of any that has not begun."""
        with self._asked:
            self._work = work
            self._asked.notify()
            if not self._has_thread:
                with contextlib.suppress(RuntimeError):  # no thread can start, as during an exit
                    threading.Thread(target=self._serve, name=self._name, daemon=True).start()
                    self._has_thread = True

    def _serve(self) -> None:
        while self._do_next():
            time.sleep(self._pause)

    def _do_next(self) -> bool:
        with self._asked:
            work = self._asked.wait_for(lambda: self._work, _IDLE_SECONDS)
            self._work, self._has_thread = None, work is not None
        if work is None:
            return False
        try:
            work()
        except Exception:
            logger.exception("%s failed", self._name)
        return True
