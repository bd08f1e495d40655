"""The hub wakes the readers of runs in this process, and holds the live text that they show.

However many readers there are, it has one subscription to Redis, and looks at the database once a
second for news that was lost. With no broker, the engine in this process gives it the news itself.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

from orchestrator.core.chore import Chore
from orchestrator.core.errors import StorageError
from orchestrator.engine.run.news import LiveText, News, ReplyKey
from orchestrator.store import notices, runs, upkeep
from orchestrator.store.database import Database
from orchestrator.store.rows import in_parts
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

if TYPE_CHECKING:
    from orchestrator.engine.transport.redis_news import RedisNews

logger = logging.getLogger(__name__)

LOOK_SECONDS = 1.0
_READING_THREADS = 4
_RUNS_A_QUERY = 10_000

HasWorkers = Callable[[str], bool]


@dataclass(eq=False)
class Watch:
    """One reader's interest in one run."""

    run_id: str
    wake: Callable[[], None]
    is_behind: Callable[[RunRow, HasWorkers], bool]
    """Says whether the reader has something to do, given the run as the hub's look found it."""
    wants_events: bool
    wants_text: bool
    executes: bool = False
    """Whether the reader has the run executing in this process."""
    is_stale: bool = True
    """Whether the reader must read the database."""
    has_begun: bool = False
    nonce: str | None = None


class Hub(News):
    def __init__(self, database: Database) -> None:
        self._database = database
        self.redis: RedisNews | None = None
        self.threads = ThreadPoolExecutor(_READING_THREADS, "orchestrator-feed")
        """Async readers read on these, so that they can't fill their loop's own pool."""
        self._lock = threading.RLock()  # the garbage collector may close a reader at any moment
        self._watches: dict[str, set[Watch]] = {}
        self._texts: dict[str, dict[ReplyKey, LiveText]] = {}
        self._cursors: dict[str, str] = {}
        """These two go by nonce. A cursor is the last entry that was read from Redis."""
        self._unfetched: set[str] = set()
        self._streamed: set[str] = set()
        """The runs here that have had a reader of text, who may come back, since they halted."""
        self._last_wanted, self._is_in_outage = 0.0, False
        self._looker, self._listener = Chore("orchestrator-look"), Chore("orchestrator-listen")
        self._fetcher = Chore("orchestrator-fetch")

    def add(self, watch: Watch) -> None:
        with self._lock:
            self._watches.setdefault(watch.run_id, set()).add(watch)
        self._looker.ask(self._look)

    def attach(self, watch: Watch, nonce: str) -> None:
        """Complete a watch after its first read, by which time any broker has been set up."""
        watch.nonce = nonce
        if self.redis:
            self._listener.ask(self._listen)
            self._fetch_soon([watch.run_id] if watch.wants_text else [])

    def remove(self, watch: Watch) -> None:
        with self._lock:
            self._last_wanted = time.monotonic()
            others = self._watches.get(watch.run_id, set())
            others.discard(watch)
            if not others:
                self._watches.pop(watch.run_id, None)
            if self.redis and watch.nonce and watch.nonce not in self._nonces([watch.run_id]):
                self._texts.pop(watch.nonce, None)
                self._cursors.pop(watch.nonce, None)

    def texts(self, nonce: str | None) -> list[LiveText]:
        with self._lock:
            return list(self._texts.get(nonce or "", {}).values())

    def forget(self, nonce: str, ended: Iterable[LiveText]) -> None:
        """Drop texts whose calls are known to have ended, or to have been taken over."""
        with self._lock:
            for live in ended:
                held = self._texts.get(nonce, {}).get(live.key)
                if held and held.epoch == live.epoch:
                    self.end(nonce, live.key)

    # News from this process

    def ring(self, run_id: str, *, has_halted: bool) -> None:
        if has_halted:
            self._streamed.discard(run_id)
        self._stir(watch for watch in self._of([run_id]) if has_halted or watch.wants_events)

    def takes_text(self, run_id: str) -> bool:
        if any(watch.wants_text for watch in self._of([run_id])):
            self._streamed.add(run_id)
        return run_id in self._streamed

    def write(self, run_id: str, nonce: str, live: LiveText) -> None:
        with self._lock:
            self._take(nonce, 0, live)
        self._show([run_id])

    def end(self, nonce: str, key: ReplyKey) -> None:
        with self._lock:
            texts = self._texts.get(nonce, {})
            if texts.pop(key, None) and not texts:
                del self._texts[nonce]

    # News from Redis

    def _listen(self) -> None:
        def is_wanted() -> bool:  # it lingers for a program that waits for one run after another
            return bool(self._watches) or time.monotonic() < self._last_wanted + 1

        while self.redis and is_wanted():
            self.redis.listen(self._hear, is_wanted)

    def _hear(self, message: Mapping[str, list[str]] | None) -> None:
        if message is None:
            self._look_now()
            return
        for kind in ("changed", "halted"):
            for run_id in message.get(kind, ()):
                self.ring(run_id, has_halted=kind == "halted")
        self._fetch_soon(message.get("text", ()))

    def _fetch_soon(self, run_ids: Iterable[str]) -> None:
        with self._lock:
            self._unfetched.update(watch.run_id for watch in self._of(run_ids) if watch.wants_text)
            if self.redis and self._unfetched:
                self._fetcher.ask(self._fetch)

    def _fetch(self) -> None:
        with self._lock:
            run_ids, self._unfetched = self._unfetched, set()
            nonces = self._nonces(run_ids)
            cursors = {nonce: self._cursors.setdefault(nonce, "0") for nonce in nonces}
        found = self.redis.read(cursors) if self.redis and cursors else {}
        with self._lock:
            for nonce, pieces in found.items():
                if self._cursors.get(nonce) == cursors[nonce]:  # else its readers have left
                    for self._cursors[nonce], offset, live in pieces:
                        self._take(nonce, offset, live)
        self._show(nonces[nonce] for nonce in found)

    def _take(self, nonce: str, offset: int, piece: LiveText) -> None:
        """Add a piece to its reply. After a gap, as from the stream's cap, it grows no more."""
        texts = self._texts.setdefault(nonce, {})
        held = texts.get(piece.key)
        if held and held.version > piece.version:
            return
        start = held.text if held and held.version == piece.version and offset else ""
        text = start + piece.text if len(start) == offset else start
        texts[piece.key] = piece._replace(text=text)

    # The look at the database

    def _look(self) -> None:
        self.rest()
        if self._watches:
            self._looker.ask(self._look)
            self._look_now()

    def rest(self) -> None:
        """Pass the time between two looks."""
        time.sleep(LOOK_SECONDS)

    def _look_now(self) -> None:
        watches = self.watches()
        self._fetch_soon({watch.run_id for watch in watches})
        try:
            behind = self._database.read(partial(_behind, watches), patience=0) if watches else []
        except StorageError as error:
            if error.code != StorageError.code:
                self._stir(watches)  # so that each meets the error, and raises it
            elif not self._is_in_outage:
                logger.warning("%s Still waiting.", error)
            self._is_in_outage = True
        else:
            self._is_in_outage = False
            self._stir(behind)

    def watches(self) -> list[Watch]:
        """Those whose readers have tried to read their run."""
        with self._lock:
            return [watch for watch in self._of(tuple(self._watches)) if watch.has_begun]

    def _of(self, run_ids: Iterable[str]) -> list[Watch]:
        with self._lock:
            return [watch for run_id in run_ids for watch in tuple(self._watches.get(run_id, ()))]

    def _nonces(self, run_ids: Iterable[str]) -> dict[str, str]:
        return {w.nonce: w.run_id for w in self._of(run_ids) if w.wants_text and w.nonce}

    def _stir(self, watches: Iterable[Watch]) -> None:
        for watch in watches:
            watch.is_stale = True
            watch.wake()

    def _show(self, run_ids: Iterable[str]) -> None:
        for watch in self._of(run_ids):
            if watch.wants_text:
                watch.wake()


def _behind(watches: list[Watch], tx: Transaction) -> list[Watch]:
    run_ids, rows = list({watch.run_id for watch in watches}), dict[str, RunRow]()
    for part in in_parts(run_ids, _RUNS_A_QUERY):
        rows |= runs.find_all(tx, part)
    notices.as_ordered(tx, list(rows.values()))
    has_workers = cache(lambda queue: bool(upkeep.serving(tx, queue)))
    return [
        watch
        for watch in watches
        if not (row := rows.get(watch.run_id))
        or row.nonce != watch.nonce
        or watch.is_behind(row, has_workers)
    ]
