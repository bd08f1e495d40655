"""The dispatcher for workers: Celery tasks on Redis, sent by name."""

import contextlib
import json
import logging
import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from celery import Celery
from kombu import Producer, uuid

from orchestrator.core.broker_address import BrokerAddress, HostOptions
from orchestrator.core.errors import StorageError, describe
from orchestrator.core.queues import DEFAULT_QUEUE, PRIORITIES
from orchestrator.core.secrets import without_password
from orchestrator.engine.run.depths import Depth, Depths
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.transport.redis_news import RedisNews
from orchestrator.store.backlog import Lane
from orchestrator.store.notices import UNSENT
from orchestrator.store.upkeep import Lost

logger = logging.getLogger(__name__)

QUEUE = "orchestrator"
COORDINATE_TASK = "orchestrator.coordinate"
STEP_TASK = "orchestrator.step"

_SUBMITS = "orchestrator:submits"
_DEPTHS = "orchestrator:depths"
"""A hash with each queue's capacity, and with whether each of its lanes is behind."""
_PRIORITY_STEP = 3  # the Redis transport has a list for each of 0, 3, 6 and 9
_IN_TRANSIT_SECONDS = 3.0
_REST_AFTER_FAILURE_SECONDS = 1.0
_CONNECTIONS = 10


class OwnApp(Celery):
    """A Celery app that uses the given broker, whatever the `CELERY_BROKER_*` variables say."""

    def __init__(self, broker_url: str, address: BrokerAddress) -> None:
        super().__init__("orchestrator", set_as_current=False)
        self.broker_url, self._address = broker_url, address
        self._connected_at = -math.inf

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(url or self._address.url, **options)

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        connection: Any = super().connection_for_read(url or self._address.url, **options)
        connection.ensure_connection = partial(self._connect, connection.ensure_connection)
        return connection

    def _connect(self, ensure_connection: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Pace a worker's reconnections, which no setting reaches.

        Its waits would grow to 30 s, and it would not wait at all for a replica that answers.
        """
        time.sleep(max(self._connected_at + _REST_AFTER_FAILURE_SECONDS - time.monotonic(), 0))
        self._connected_at = time.monotonic()
        return ensure_connection(*args, **{"interval_max": 2, **options})


def celery_app(broker_url: str, host_options: HostOptions | None = None) -> OwnApp:
    host_options = host_options or HostOptions()
    address = BrokerAddress.parse(broker_url, host_options)
    app = OwnApp(broker_url, address)
    app.conf.update(
        broker_read_url=address.url,
        broker_write_url=address.url,
        broker_transport_options=address.transport,
        broker_use_ssl=address.tls,
        broker_user=host_options.user,
        broker_password=host_options.password,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,  # or a worker exits when its Redis becomes a replica
        task_default_queue=QUEUE,
        worker_pool="threads",
        task_acks_late=True,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


def celery_queue(queue: str) -> str:
    return QUEUE if queue == DEFAULT_QUEUE else f"{QUEUE}.{queue}"


def submits_key(queue: str) -> str:
    """The key of the sorted set in which a queue's workers keep submits. No name has a colon."""
    return _SUBMITS if queue == DEFAULT_QUEUE else f"{_SUBMITS}:{queue}"


class CeleryDispatcher:
    is_shared = True

    def __init__(self, app: OwnApp, queues: Collection[str] = ()) -> None:
        """`queues` are those that this process receives from."""
        self._app = app
        # Celery's own pools are shared by address, whatever certificate each app would accept.
        self._connections: Any = app.connection_for_write().Pool(_CONNECTIONS)
        self._last_received = {(q, rank): UNSENT for q in queues for rank in range(len(PRIORITIES))}
        self._resting_until = -math.inf
        self.depths: Depths | None = Depths(self._read_depth, self._write_depth, queues)
        self.news = RedisNews(self._pooled, app.connection_for_write, self._try)

    def send(self, wakeup: Wakeup) -> None:
        """Send a task in Celery's message protocol. `send_task` would take twice the time."""
        ids = [part for part in (wakeup.run_id, wakeup.step) if part is not None]
        args = [*ids, wakeup.sent_at, wakeup.queue, wakeup.rank]
        task = COORDINATE_TASK if wakeup.step is None else STEP_TASK

        def publish() -> None:
            with self._pooled() as connection:
                Producer(connection.default_channel, serializer="json").publish(
                    [args, {}, {}],
                    routing_key=celery_queue(wakeup.queue),
                    priority=wakeup.rank * _PRIORITY_STEP,
                    headers={"lang": "py", "task": task, "id": uuid(), "argsrepr": repr(args)},
                )

        self._try(publish)

    def _try(self, publish: Callable[[], object]) -> None:
        if time.monotonic() < self._resting_until:
            return  # or a batch would wait out a frozen broker once for each message
        try:
            publish()
        except Exception as error:
            self._resting_until = time.monotonic() + _REST_AFTER_FAILURE_SECONDS
            logger.warning(
                "the broker %s can't be reached (%s). The work is stored, and goes on when it can.",
                without_password(self._app.broker_url),
                describe(error),
            )

    def may_skip(self, wakeup: Wakeup) -> bool:
        return False  # each step is a Celery task, for whichever worker is free

    def received(self, wakeup: Wakeup) -> None:
        if (wakeup.queue, wakeup.rank) in self._last_received:
            self._last_received[wakeup.queue, wakeup.rank] = wakeup.sent_at
            assert self.depths is not None
            self.depths.note_taken(wakeup.queue, wakeup.rank)

    def lost(self, now: float) -> Lost:
        """A message is lost if it was overtaken, or if its Redis list is empty.

        Judged by age alone, a backlog would draw floods of copies. Judged by an empty list alone, a
        lost message would starve under steady load.
        """
        try:
            lengths = self.lengths()
        except Exception as error:
            logger.debug("can't see the queues: %s", describe(error))
            return {}
        return {
            lane: (received if length else now) - _IN_TRANSIT_SECONDS
            for (lane, received), length in zip(self._last_received.items(), lengths, strict=True)
        }

    def lengths(self) -> list[int]:
        """The length of the list for each queue and rank. Raises if the broker can't be reached."""
        return self._lengths_and_fields(self._last_received, ())

    def _lengths_and_fields(self, lanes: Iterable[Lane], fields: Iterable[str]) -> list[Any]:
        with self._pooled() as connection:
            channel = connection.default_channel
            pipe = channel.Client(connection_pool=channel.pool).pipeline(transaction=False)
            for queue, rank in lanes:
                # Kombu has no public way to name the list of one priority.
                name = channel._q_for_pri(celery_queue(queue), rank * _PRIORITY_STEP)  # noqa: SLF001
                pipe.llen(name)
            for field in fields:
                pipe.hget(_DEPTHS, field)
            return list(pipe.execute())

    def _read_depth(self, queue: str) -> Depth | None:
        ranks, found = range(len(PRIORITIES)), list[Any]()
        fields = [queue, *(f"{queue}:{rank}" for rank in ranks)]
        self._try(
            lambda: found.extend(self._lengths_and_fields([(queue, r) for r in ranks], fields))
        )
        if not found:
            return None
        capacity, *flags = (int(value or 0) for value in found[len(ranks) :])
        return Depth(found[: len(ranks)], {rank for rank in ranks if flags[rank]}, capacity)

    def _write_depth(self, queue: str, behind: Mapping[int, bool], capacity: float | None) -> None:
        fields = {f"{queue}:{rank}": int(is_behind) for rank, is_behind in behind.items()}

        def write() -> None:
            with self.redis() as client:
                client.hset(_DEPTHS, mapping=fields | ({queue: int(capacity)} if capacity else {}))

        self._try(write)

    def drop_submits(self, tenant: str, queues: Collection[str]) -> None:
        try:
            with self.redis() as client:
                for key in {submits_key(queue) for queue in (DEFAULT_QUEUE, *queues)}:
                    for entry in client.zrange(key, 0, -1):
                        if json.loads(entry).get("tenant") == tenant:
                            client.zrem(key, entry)
        except Exception as error:
            raise StorageError(
                f"the broker {without_password(self._app.broker_url)} may hold submits of that "
                f"tenant, and can't be reached ({describe(error)}). Try again once it is back."
            ) from error

    @contextlib.contextmanager
    def redis(self) -> Iterator[Any]:
        """A Redis client, which names keys as the transport does."""
        with self._pooled() as connection, connection.default_channel.conn_or_acquire() as client:
            yield client

    @contextlib.contextmanager
    def _pooled(self) -> Iterator[Any]:
        with self._connections.acquire(block=True) as connection:
            sockets = connection.default_channel.pool
            try:
                yield connection
            except Exception:
                sockets.disconnect()  # after a failover, the same address leads to another server
                raise
