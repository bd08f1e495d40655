"""News of runs through Redis: one channel that names runs, and a stream of text for each run.

A process publishes at most one message in each `_BATCH_SECONDS`, whatever it is working on, apart
from halts. A stream holds only replies that are being written, as pieces with their offsets.
"""

import contextlib
import hashlib
import json
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from redis import Redis
from redis.exceptions import ResponseError

from orchestrator.core.chore import Chore
from orchestrator.core.errors import describe
from orchestrator.engine.run.news import LiveText, News, ReplyKey

logger = logging.getLogger(__name__)

CHANNEL = "orchestrator.news"
MOST_PIECES = 10_000
EXPIRY_SECONDS = 300
_BATCH_SECONDS = 0.025
_REST_SECONDS = 1.0

Connect = Callable[[], AbstractContextManager[Any]]
"""Gives a Kombu connection."""
Piece = tuple[str, int, LiveText]
"""A stream entry's id, the offset of its text in the reply, and that text."""


@dataclass
class _Outgoing:
    run_id: str
    live: LiveText
    sent: LiveText | None = None
    entries: list[bytes] = field(default_factory=list)
    has_ended: bool = False


class RedisNews(News):
    def __init__(
        self, pooled: Connect, unpooled: Connect, attempt: Callable[[Callable[[], object]], None]
    ) -> None:
        """`attempt` calls a function unless the broker is known to be down, and never raises."""
        self._pooled, self._unpooled, self._attempt = pooled, unpooled, attempt
        self._sender = Chore("orchestrator-news", pause=_BATCH_SECONDS)
        self._lock = threading.Lock()
        self._changed: set[str] = set()
        self._replies: dict[tuple[str, ReplyKey], _Outgoing] = {}
        self._unsent: dict[tuple[str, ReplyKey], _Outgoing] = {}

    def ring(self, run_id: str, *, has_halted: bool) -> None:
        def publish() -> None:
            # A Redis user may lack the right to the channel, which says nothing of the queues.
            with _client(self._pooled) as (client, prefix), contextlib.suppress(ResponseError):
                client.publish(prefix + CHANNEL, json.dumps({"halted": [run_id]}))

        if has_halted:  # at once, since a command that cancels a run exits right afterwards
            self._attempt(publish)
            return
        with self._lock:
            self._changed.add(run_id)
        self._sender.ask(self._send)

    def takes_text(self, run_id: str) -> bool:
        return True  # a reader may come in mid-reply

    def write(self, run_id: str, nonce: str, live: LiveText) -> None:
        with self._lock:
            reply = self._replies.setdefault((nonce, live.key), _Outgoing(run_id, live))
            reply.live, self._unsent[nonce, live.key] = live, reply
        self._sender.ask(self._send)

    def end(self, nonce: str, key: ReplyKey) -> None:
        with self._lock:
            if (reply := self._replies.pop((nonce, key), None)) is None:
                return
            reply.has_ended, self._unsent[nonce, key] = True, reply
        self._sender.ask(self._send)

    def erase(self, nonces: Collection[str]) -> None:
        """Remove what killed workers have left of these runs' text."""

        def unlink() -> None:
            with _client(self._pooled) as (client, prefix):
                client.unlink(*(prefix + stream_key(nonce) for nonce in nonces))

        self._attempt(unlink)

    def read(self, cursors: Mapping[str, str]) -> dict[str, list[Piece]]:
        """The pieces of these nonces' streams that follow the given entries."""
        try:
            with _client(self._pooled) as (client, prefix):
                nonces = {prefix + stream_key(nonce): nonce for nonce in cursors}
                found = client.xread({key: cursors[nonce] for key, nonce in nonces.items()})
        except Exception as error:
            logger.debug("can't read live text: %s", describe(error))
            time.sleep(_REST_SECONDS)
            return {}
        return {nonces[key.decode()]: [_piece(*each) for each in entries] for key, entries in found}

    def listen(
        self, hear: Callable[[Mapping[str, list[str]] | None], None], goes_on: Callable[[], bool]
    ) -> None:
        """Subscribe for as long as `goes_on`. `hear` gets None when messages may have been missed.

        A message lists the runs that have `halted`, have `changed`, or have more `text`.
        """
        try:
            with _client(self._unpooled) as (client, prefix), client.pubsub() as subscription:
                subscription.subscribe(prefix + CHANNEL)
                while goes_on():
                    if message := subscription.get_message(timeout=_REST_SECONDS):
                        hear(json.loads(message["data"]) if message["type"] == "message" else None)
        except Exception as error:
            logger.debug("can't hear the broker: %s", describe(error))
            time.sleep(_REST_SECONDS)

    def _send(self) -> None:
        with self._lock:
            changed, self._changed = self._changed, set()
            unsent, self._unsent = self._unsent, {}
        try:
            self._publish(changed, [(nonce, reply) for (nonce, _), reply in unsent.items()])
        except Exception as error:
            logger.debug("can't send news: %s", describe(error))
            with self._lock:
                for reply in self._replies.values():
                    reply.sent = None  # Redis may have lost its start, so the next piece has it
            time.sleep(_REST_SECONDS)

    def _publish(self, changed: set[str], replies: list[tuple[str, _Outgoing]]) -> None:
        with _client(self._pooled) as (client, prefix):
            pipe, added = client.pipeline(transaction=False), {}
            for nonce, reply in replies:
                key, live = prefix + stream_key(nonce), reply.live
                if not reply.has_ended:
                    added[len(pipe)] = reply
                    pipe.xadd(key, _entry(live, reply.sent), maxlen=MOST_PIECES)
                    pipe.expire(key, EXPIRY_SECONDS)
                    reply.sent = live
                elif reply.entries:
                    pipe.xdel(key, *reply.entries)
            if changed or added:
                text = list({reply.run_id for reply in added.values()})
                pipe.publish(prefix + CHANNEL, json.dumps({"changed": list(changed), "text": text}))
            answers = pipe.execute(raise_on_error=False)
            for at, reply in added.items():
                if isinstance(answers[at], Exception):
                    raise answers[at]
                reply.entries.append(answers[at])


def stream_key(nonce: str) -> str:
    """A digest, since the keys of the run's calls can be worked out from the nonce itself."""
    return f"orchestrator:text:{hashlib.sha256(nonce.encode()).hexdigest()[:32]}"


@contextlib.contextmanager
def _client(connect: Connect) -> Iterator[tuple[Any, str]]:
    """A plain client, and the prefix of its keys. Kombu's own prefixes no command on streams."""
    with connect() as connection:
        channel = connection.default_channel
        yield Redis(connection_pool=channel.pool), channel.global_keyprefix


def _entry(live: LiveText, sent: LiveText | None) -> dict[str, str]:
    offset = len(sent.text) if sent and sent.version == live.version else 0
    return {"piece": json.dumps([offset, *live._replace(text=live.text[offset:])])}


def _piece(entry: bytes, fields: Mapping[bytes, bytes]) -> Piece:
    offset, *live = json.loads(fields[b"piece"])
    return entry.decode(), offset, LiveText(*live)
