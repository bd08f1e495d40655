"""The feed, which everything that follows a run reads: `wait`, streams, commands and the console.

`Feed.read` does all the work, and never waits for news. `follow` and `follow_async` call it
whenever the hub wakes them, and differ only in how they sleep.
"""

import asyncio
import contextlib
import logging
import math
import threading
import time
from collections.abc import AsyncGenerator, Callable, Collection, Generator, Iterator

from orchestrator.client.backend import Backend
from orchestrator.client.execution import Execution
from orchestrator.client.hub import HasWorkers, Watch
from orchestrator.client.reply_texts import ReplyTexts
from orchestrator.core.errors import StorageError, UsageError
from orchestrator.core.events import Event
from orchestrator.core.result import ENDED, LIVE, Result
from orchestrator.queries.replies import Bookmark, StoredReply, replies_between
from orchestrator.queries.results import result_of
from orchestrator.store import runs
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

logger = logging.getLogger(__name__)

HALTED = (*ENDED, "waiting", "paused")
_EVENTS_AT_ONCE = 500


class Feed:
    """One reader's place in one run."""

    def __init__(
        self,
        backend: Backend,
        run_id: str,
        *,
        after: int | None = None,
        with_text: bool = False,
        until: Collection[str] = HALTED,
        execution: Execution | None = None,
    ) -> None:
        """It gives the events that follow `after`. With None it gives none, but keeps a `result`.

        It is over once the run has a status in `until`. With an `execution`, it executes the run.
        """
        if after is not None and (type(after) is not int or after < 0):
            raise UsageError(f"after is the id of an event, or 0, and {after!r:.80} is not.")
        self._backend, self._hub, self._run_id = backend, backend.hub, run_id
        self._after, self._until, self._execution = after, until, execution
        self._watch = Watch(run_id, lambda: None, self._is_behind, after is not None, with_text)
        self.texts = ReplyTexts(after or 0)
        self.is_over = False
        self.result: Result | None = None
        self._seen: tuple[int, str] | None = None
        """The run's version and status when it was last read."""

    @contextlib.contextmanager
    def watched(self, wake: Callable[[], None]) -> Iterator[None]:
        """Have `wake` called, on any thread, whenever `read` may have something to give."""
        self._watch.wake, self._watch.is_behind = wake, self._is_behind
        self._hub.add(self._watch)
        try:
            yield
        finally:
            self._hub.remove(self._watch)
            self._watch.is_behind = lambda *_: False  # or a cycle would keep the backend open

    def follow(self, seconds: float = math.inf) -> Generator[Event, None, None]:
        """Yield events until the feed is over, or for that long."""
        deadline, woken = time.monotonic() + seconds, threading.Event()
        with self.watched(woken.set):
            try:
                while True:
                    woken.clear()
                    is_last = time.monotonic() >= deadline
                    yield from self.read(is_last=is_last)
                    if self.is_over or is_last:
                        return
                    woken.wait(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))
            except KeyboardInterrupt as interrupt:
                if self._execution:
                    self._execution.give_up(interrupt)
                raise

    async def follow_async(self, seconds: float = math.inf) -> AsyncGenerator[Event, None]:
        """Like `follow`. It takes a thread only while it reads the database."""
        deadline, woken = time.monotonic() + seconds, asyncio.Event()
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(woken.set)

        with self.watched(wake):
            while True:
                woken.clear()
                is_last = time.monotonic() >= deadline
                if is_last or self._needs_the_database():
                    found = await loop.run_in_executor(self._hub.threads, self.read, is_last)
                else:
                    found = self._live_text()
                for event in found:
                    yield event
                if self.is_over or is_last:
                    return
                with contextlib.suppress(TimeoutError):
                    left = None if deadline == math.inf else deadline - time.monotonic()
                    async with asyncio.timeout(left):
                        await woken.wait()

    def read(self, is_last: bool = False) -> list[Event]:
        """What is new. The last read takes a halted run for over, though calls go on here."""
        if not (is_last or self._needs_the_database()):
            return self._live_text()
        self._watch.is_stale = False
        try:
            found = self._stored(is_last)
        except StorageError as error:
            if error.code != StorageError.code:
                raise
            logger.warning("%s Still waiting.", error)
            found, self._seen = [], None
        self._watch.has_begun = True
        if self._execution and self.is_over and self._seen:
            self._execution.tidy_up(self._seen[1])
        return found

    def _needs_the_database(self) -> bool:
        texts = self._hub.texts(self._watch.nonce) if self._watch.wants_text else ()
        return self._watch.is_stale or any(t.text and not self.texts.is_current(t) for t in texts)

    def _live_text(self) -> list[Event]:
        return list(self.texts.advanced(self._hub.texts(self._watch.nonce)))

    def _stored(self, is_last: bool) -> list[Event]:
        if self._after is None and self._execution and (known := self._execution.known_end()):
            last_row, self.result = known
            self.is_over, self._seen = True, (last_row.version, last_row.status)
            return []
        row = self._attend(is_last)
        may_end = not self._watch.executes and (row is None or row.status in self._until)
        if self._after is not None:
            return self._next_events(self._after, may_end)
        if may_end:
            result = self._backend.read(self._run_id, self._result_of)
            self.is_over, self.result = result.status in self._until, result
        return []

    def _attend(self, is_last: bool) -> RunRow | None:
        """Do for the run what can be done in this process. Returns its row, if that was read."""
        if (execution := self._execution) is None:
            return None
        row = None
        if self._watch.executes and execution.has_completed:
            self._watch.executes = False
        elif is_last or not (self._watch.executes and execution.is_at_work):
            row, self._watch.executes = execution.attend(self._note)
        self._watch.executes &= not is_last
        return row

    def _result_of(self, tx: Transaction, row: RunRow) -> Result:
        self._note(row)
        return result_of(self._backend.engine, tx, row)

    def _next_events(self, after: int, may_end: bool) -> list[Event]:
        def look(tx: Transaction, row: RunRow) -> tuple[RunRow, list[Event], _Replies]:
            upto, mark = min(row.last_event, after + _EVENTS_AT_ONCE), self.texts.mark
            wanted = self._watch.wants_text and after <= upto
            replies = replies_between(tx, row, mark, after, upto) if wanted else ([], mark)
            return row, runs.log(tx, row.id, after=after, upto=upto), replies

        # A call is in the journal before it has text. So what the read doesn't find open is over.
        earlier = self._hub.texts(self._watch.nonce)
        row, events, replies = self._backend.read(self._run_id, look)
        self._note(row)
        found = list(self.texts.merged(events, *replies))
        self._after = events[-1].id if events else after
        if self._after < row.last_event:
            self._read_again()
        else:
            self.texts.caught_up()
            if self._watch.wants_text and after <= row.last_event:
                self._hub.forget(row.nonce, [t for t in earlier if not self.texts.is_current(t)])
                found += self._live_text()
            self.is_over = may_end and row.status in self._until
            if row.status in self._until and not (may_end or self._watch.executes):
                self._read_again()  # it has halted between the two reads
        return found

    def _note(self, row: RunRow) -> None:
        if self._watch.nonce is None:
            self._hub.attach(self._watch, row.nonce)
        elif self._watch.nonce != row.nonce:  # our run was deleted, and another has taken its id
            raise self._backend.engine.not_found(self._run_id)
        self._seen = row.version, row.status

    def _read_again(self) -> None:
        self._watch.is_stale = True
        self._watch.wake()

    def _is_behind(self, row: RunRow, has_workers: HasWorkers) -> bool:
        if self._seen is None:
            return True
        if self._execution and self._execution.may_take_over(row, has_workers):
            return True
        if self._after is None:
            return row.status not in LIVE
        return self._seen != (row.version, row.status)


_Replies = tuple[list[StoredReply], Bookmark]
