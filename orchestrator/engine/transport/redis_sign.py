"""Redis's sign of a worker's process: a subscription to a channel that is named after it."""

import os
from typing import Any

from celery import Celery
from redis import Redis
from redis.exceptions import ResponseError

from orchestrator.core.errors import describe

CHANNELS = "orchestrator.signs."


class RedisSign:
    """It uses a bare connection, since a `PubSub` would reconnect and hide that it had dropped."""

    def __init__(self, app: Celery, process: str) -> None:
        self._broker: Any = app.connection_for_write()
        self._process = process
        self._subscribed: Any = None
        os.register_at_fork(after_in_child=self.take_down)  # which closes only the child's copy

    def put_up(self) -> None:
        pool = self._broker.default_channel.pool
        pool.disconnect()  # after a failover, the same address leads to another server
        self._subscribed = pool.connection_class(**pool.connection_kwargs)
        try:
            self._subscribed.connect()
            self.confirm()
            self.all_shown()
        except ResponseError as error:
            raise PermissionError(
                f"Redis refuses it ({describe(error)}). Allow the channels {CHANNELS}* and the "
                "command PUBSUB CHANNELS."
            ) from error

    def confirm(self) -> None:
        if not self._subscribed.is_connected:
            raise ConnectionError("the subscription has ended")
        self._subscribed.send_command("SUBSCRIBE", self._prefix + self._process, check_health=False)
        self._subscribed.read_response(push_request=True)

    def take_down(self) -> None:
        if self._subscribed is not None:
            self._subscribed.disconnect()

    def all_shown(self) -> set[str]:
        client, prefix = Redis(connection_pool=self._broker.default_channel.pool), self._prefix
        channels: Any = client.pubsub_channels(f"*{CHANNELS}*")
        names = (channel.decode(errors="replace") for channel in channels)
        return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}

    @property
    def _prefix(self) -> str:
        return f"{self._broker.default_channel.global_keyprefix}{CHANNELS}"
