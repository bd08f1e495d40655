"""The signs by which others can tell that a worker's process is alive, even if it is frozen.

Each is something that the system ends when the process dies: a lock on a file, a subscription in
Redis, and a lock of a PostgreSQL session. `lookout.py` has the rule by which they are read.
"""

import logging
import math
import time
from collections.abc import Callable
from typing import Protocol

from orchestrator.core.errors import describe
from orchestrator.engine.worker.worker import Worker
from orchestrator.store.presence import Presence
from orchestrator.store.session_locks import SessionLock

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 0.2
_DOUBT_SECONDS = 3.0
"""Longer than a lookout's watch. After a failover, one may still be looking at the old server."""


class BrokerSign(Protocol):
    """One process's sign in the broker. All but `take_down` raise if the broker doesn't answer."""

    def put_up(self) -> None:
        """Raises PermissionError if the broker is there, and doesn't allow signs."""

    def confirm(self) -> None:
        """Raise unless the sign has been up ever since `put_up`."""

    def take_down(self) -> None: ...

    def all_shown(self) -> set[str]:
        """The processes whose signs are up."""


class Signs:
    """Keeps one process's signs up, and has it beat quickly while others may be missing one."""

    def __init__(
        self, worker: Worker, sign: BrokerSign | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._worker, self._sign, self._clock = worker, sign, clock
        self._presence = Presence(worker.engine.database, worker.process)
        self._showing: object | None = None
        """While the broker's sign is up, a value that is new each time that it is put up."""
        self._confirmed_at = math.inf
        self._doubted_until = self._refused_until = -math.inf
        if sign is not None:
            worker.heartbeat.on_beat = SessionLock(worker.process).hold

    def start(self) -> None:
        if self._sign is not None:  # on two threads, since a broker that hangs must stop no beat
            self._worker.repeat("sign", self.keep_up, _CHECK_SECONDS, self._sign.take_down)
            self._worker.repeat("quick heartbeat", self.beat_if_in_doubt, _CHECK_SECONDS)

    def close(self) -> None:
        self._presence.close()

    def keep_up(self) -> None:
        assert self._sign is not None
        if self._showing and self._succeeds(self._sign.confirm):
            self._confirmed_at = self._clock()
        elif self._clock() >= self._refused_until and self._succeeds(self._sign.put_up):
            if self._confirmed_at < math.inf:
                self._doubted_until = self._clock() + _DOUBT_SECONDS
            self._showing, self._confirmed_at = object(), self._clock()

    def beat_if_in_doubt(self) -> None:
        now = self._clock()
        is_overdue = now - self._confirmed_at > 2 * _CHECK_SECONDS
        if (is_overdue or now < self._doubted_until) and self._worker.busy_slots():
            self._worker.heartbeat.renew()

    def look(self) -> tuple[object | None, set[str]]:
        """The signs in the broker, and a value that stays the same while our own stays up.

        A process that doesn't see its own sign sees none, and gets None.
        """
        if self._sign is None or (showing := self._showing) is None:
            return None, set()
        try:
            shown = self._sign.all_shown()
        except Exception as error:
            logger.debug("can't see the signs: %s", describe(error))
            return None, set()
        is_sound = showing is self._showing and self._worker.process in shown
        return (showing, shown) if is_sound else (None, set())

    def _succeeds(self, action: Callable[[], None]) -> bool:
        assert self._sign is not None
        try:
            action()
            return True
        except PermissionError as refusal:
            if self._refused_until == -math.inf:
                logger.warning("a takeover from another machine waits for the lease: %s", refusal)
            self._refused_until = self._clock() + self._worker.lease
        except Exception as error:
            logger.debug("this worker's sign is down: %s", describe(error))
        self._showing = None
        self._sign.take_down()
        return False
