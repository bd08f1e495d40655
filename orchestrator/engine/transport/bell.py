"""The bell wakes those who wait for a run when it halts, through Redis. A ring may be lost."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from orchestrator.core.errors import describe

logger = logging.getLogger(__name__)

CHANNEL = "orchestrator.halted"
_LINGER_SECONDS = 1.0


class Bell:
    """A bell's waiters share one thread and one subscription, which end when none is left."""

    def __init__(self, redis: Callable[[], AbstractContextManager[Any]]) -> None:
        """`redis` opens a connection, which is held for as long as anyone waits."""
        self._redis = redis
        self._last_wanted = 0.0
        self._waiters: dict[threading.Event, str] = {}
        self._lock = threading.Lock()
        self._has_thread = False

    @contextlib.contextmanager
    def listening(self, run_id: str) -> Iterator[threading.Event]:
        rung = threading.Event()
        with self._lock:
            self._waiters[rung] = run_id
            if not self._has_thread:
                self._has_thread = True
                threading.Thread(target=self._listen, name="orchestrator-bell", daemon=True).start()
        try:
            yield rung
        finally:
            with self._lock:
                del self._waiters[rung]
                self._last_wanted = time.monotonic()

    def _listen(self) -> None:
        while True:
            try:
                with self._redis() as client, client.pubsub() as subscription:
                    subscription.subscribe(CHANNEL)
                    while True:
                        if message := subscription.get_message(timeout=_LINGER_SECONDS):
                            self._wake(message)
                        if self._retires():
                            return
            except Exception as error:
                logger.debug("can't hear the broker: %s", describe(error))
            time.sleep(_LINGER_SECONDS)
            if self._retires():
                return

    def _wake(self, message: dict[str, Any]) -> None:
        """Wake a run's waiters. A new subscription wakes all, since earlier rings were missed."""
        run_id = message["data"].decode(errors="replace") if message["type"] == "message" else None
        with self._lock:
            for rung, awaited in self._waiters.items():
                if run_id in (None, awaited):
                    rung.set()

    def _retires(self) -> bool:
        with self._lock:
            is_recent = time.monotonic() - self._last_wanted < _LINGER_SECONDS
            self._has_thread = bool(self._waiters) or is_recent
            return not self._has_thread
