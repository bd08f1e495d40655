"""The task `orchestrator.submit`, whose request stays in Redis until the database has its run."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from kombu.utils import json

from orchestrator.client.client import Client
from orchestrator.core.budget import Budget
from orchestrator.core.errors import StorageError, describe
from orchestrator.engine.broker import CeleryDispatcher

logger = logging.getLogger(__name__)

KEY = "orchestrator:submits"
"""A sorted set, oldest first. No queue's name has a colon."""
_RETRY_EVERY_SECONDS = 1.0
_BATCH = 100

Request = dict[str, Any]
"""The arguments of `Client.submit`. They include a `run_id`, so repeating one makes one run."""


class HeldSubmits:
    """Celery forgets a message once a worker has it, so this worker's death would lose the run."""

    def __init__(self, client: Callable[[], Client], broker: CeleryDispatcher) -> None:
        """`client` is called for each request, so that no connection is kept between them."""
        self._client, self._broker = client, broker

    def submit(self, request: Request) -> None:
        """Store the run, or leave it for any worker to store once the database is back."""
        while True:
            entry = self._hold(request)
            try:
                self._store(request)
            except StorageError as error:
                if not entry and error.code != StorageError.code:
                    raise
                logger.warning("run %r waits for the database: %s", request["run_id"], error)
                if entry:
                    return
                time.sleep(_RETRY_EVERY_SECONDS)  # this thread has the only copy
            except Exception:
                self._release(entry)
                raise
            else:
                self._release(entry)
                return

    def retry_until(self, stopped: threading.Event) -> None:
        while not stopped.wait(_RETRY_EVERY_SECONDS):
            try:
                self._retry_all(stopped)
            except Exception as error:  # the heartbeat and the consumer report outages
                logger.debug("held submits must wait: %s", describe(error))

    def _retry_all(self, stopped: threading.Event) -> None:
        refused = 0
        while not stopped.is_set():
            with self._broker.redis() as redis:
                entries = redis.zrange(KEY, refused, refused + _BATCH - 1)
            if not entries:
                return
            for entry in entries:
                if self._retry(json.loads(entry)):
                    with self._broker.redis() as redis:
                        redis.zrem(KEY, entry)
                else:
                    refused += 1

    def _retry(self, request: Request) -> bool:
        """Whether the request is settled. Raises during an outage, which holds up them all."""
        try:
            self._store(request)
        except StorageError as error:
            if error.code == StorageError.code:
                raise
            return False
        except Exception as error:
            logger.error("run %r can't be submitted: %s", request["run_id"], describe(error))
        return True

    def _store(self, request: Request) -> None:
        budget = request.get("budget")
        arguments: Request = {**request, "budget": Budget(**budget) if budget else None}
        self._client().submit(**arguments)

    def _hold(self, request: Request) -> str | None:
        """The request's entry in Redis, or None if it couldn't be written."""
        try:
            entry: str = json.dumps(request)
            with self._broker.redis() as redis:
                redis.zadd(KEY, {entry: time.time()}, nx=True)
        except Exception as error:
            logger.warning("run %r isn't held in Redis: %s", request["run_id"], describe(error))
            return None
        return entry

    def _release(self, entry: str | None) -> None:
        if entry:  # if this fails, the retry finds the run and removes it
            with contextlib.suppress(Exception), self._broker.redis() as redis:
                redis.zrem(KEY, entry)
