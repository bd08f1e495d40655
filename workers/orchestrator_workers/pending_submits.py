"""The task `orchestrator.submit`, whose request stays in Redis until the database has its run."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from kombu.utils import json

from orchestrator.client.client import Client
from orchestrator.core.definitions.budget import Budget
from orchestrator.core.errors import StorageError, describe
from orchestrator.core.fork_guard import fork_guard
from orchestrator.core.queues import DEFAULT_QUEUE
from orchestrator.engine.transport.broker import CeleryDispatcher, submits_key

logger = logging.getLogger(__name__)

_RETRY_EVERY_SECONDS = 1.0
_WAIT_FOR_A_TEAM_SECONDS = 60.0
_BATCH = 100

Request = dict[str, Any]
"""The arguments of `Client.submit`. They include a `run_id`, so repeating one makes one run."""


class PendingSubmits:
    """Submits that are kept in Redis until their run is stored.

    Celery forgets a message once a worker has it, so that worker's death would lose the run.
    """

    def __init__(
        self,
        client: Callable[[], Client],
        broker: CeleryDispatcher,
        queues: Sequence[str] = (),
        teams: Collection[str] = (),
    ) -> None:
        """`client` is called for each request, so that no connection is kept between them.

        Only workers that share one of its `queues` take over a request, since those of other
        queues may belong to another database. `teams` are those that this worker registers.
        """
        self._client, self._broker, self._teams = client, broker, teams
        self._keys = sorted(map(submits_key, queues or [DEFAULT_QUEUE]))
        self._teamless_since: dict[str, float] = {}

    def submit(self, request: Request) -> None:
        """Store the run, or leave it for any worker to store once the database is back."""
        while True:
            entry = self._save(request)
            try:
                self._store(request)
            except StorageError as error:
                if not entry and error.code != StorageError.code:
                    raise
                logger.warning("run %r waits for the database: %s", request["run_id"], error)
                if entry:
                    return
                time.sleep(_RETRY_EVERY_SECONDS)  # this thread has the only copy
            except Exception as error:
                if entry and _lacks_its_team(error) and request["team"] in self._teams:
                    return
                self._remove(entry)
                raise
            else:
                self._remove(entry)
                return

    def retry_until(self, stopped: threading.Event) -> None:
        while not stopped.wait(_RETRY_EVERY_SECONDS):
            try:
                with fork_guard.at_work():
                    for key in self._keys:
                        self._retry_all(key, stopped)
            except Exception as error:  # the heartbeat and the consumer report outages
                logger.debug("held submits must wait: %s", describe(error))

    def _retry_all(self, key: str, stopped: threading.Event) -> None:
        refused = 0
        while not stopped.is_set():
            with self._broker.redis() as redis:
                entries = redis.zrange(key, refused, refused + _BATCH - 1)
            if not entries:
                return
            for entry in entries:
                if self._retry(json.loads(entry)):
                    with self._broker.redis() as redis:
                        redis.zrem(key, entry)
                else:
                    refused += 1

    def _retry(self, request: Request) -> bool:
        """Return whether the request is settled. An outage raises, since it delays them all."""
        try:
            self._store(request)
        except StorageError as error:
            if error.code == StorageError.code:
                raise
            return False
        except Exception as error:
            if _lacks_its_team(error) and self._may_wait_for_its_team(request["run_id"]):
                return False
            logger.error("run %r can't be submitted: %s", request["run_id"], describe(error))
        self._teamless_since.pop(request["run_id"], None)
        return True

    def _may_wait_for_its_team(self, run_id: str) -> bool:
        now = time.monotonic()
        return now - self._teamless_since.setdefault(run_id, now) < _WAIT_FOR_A_TEAM_SECONDS

    def _store(self, request: Request) -> None:
        budget = request.get("budget")
        arguments: Request = {**request, "budget": Budget(**budget) if budget else None}
        self._client().submit(**arguments)

    def _save(self, request: Request) -> str | None:
        """Write the request to Redis, and return its entry, or None if that failed."""
        try:
            entry: str = json.dumps(request)
            with self._broker.redis() as redis:
                redis.zadd(self._keys[0], {entry: time.time()}, nx=True)
        except Exception as error:
            logger.warning("run %r isn't held in Redis: %s", request["run_id"], describe(error))
            return None
        return entry

    def _remove(self, entry: str | None) -> None:
        if entry:  # if this fails, the retry finds the run and removes it
            with contextlib.suppress(Exception), self._broker.redis() as redis:
                redis.zrem(self._keys[0], entry)


def _lacks_its_team(error: Exception) -> bool:
    """A restored database lacks the teams of newer workers, until those register again."""
    return getattr(error, "code", None) == "TEAM_NOT_FOUND"
