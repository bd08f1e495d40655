"""A database: its transactions, its clock, and the short retries around them."""

import logging
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
import tenacity

from orchestrator.core.errors import StorageError, UsageError
from orchestrator.core.secrets import without_password
from orchestrator.store import sqlite_files
from orchestrator.store.connections import (
    create_engine,
    cure_for,
    dispose,
    is_transient,
    parse_url,
    reason_of,
)
from orchestrator.store.drafts import Draft
from orchestrator.store.transaction import CLOCK, Transaction
from orchestrator.store.turnstile import Turnstile
from orchestrator.store.version import STORED_VERSION, refuse_other

T = TypeVar("T")

logger = logging.getLogger(__name__)

RETRY_SECONDS = 10.0

# The second and third values tell one installation from another, behind any host name or pooler.
_WHEN_AND_WHERE = sa.text(
    f"SELECT {CLOCK}, CAST(to_regclass('orchestrator_runs') AS oid), pg_postmaster_start_time()"
)
# Set per transaction, so that it holds behind a pooler and leaks into nobody else's session.
# The planner overrates recursive queries, and would spend a second compiling one of milliseconds.
_BEGIN = sa.text(
    f"SELECT {CLOCK}, set_config('idle_in_transaction_session_timeout', :idle, true) "
    "|| set_config('jit', 'off', true)"
)
# Reading the version also holds a migration off until the transaction has ended.
_BEGIN_AT_VERSION = sa.text(f"{_BEGIN.text}, {STORED_VERSION}")
_VERSION = sa.text(f"SELECT {STORED_VERSION}")


class Database:
    """A pool of connections. Work given to it may be run more than once, so must be repeatable."""

    def __init__(
        self,
        url: str,
        *,
        idle_timeout: float = 5.0,
        connections: int = 8,
        clock: Callable[[], float] | None = None,
    ) -> None:
        """`idle_timeout` frees the locks of a frozen process. `clock` replaces the real one."""
        self.url = parse_url(url)
        self.file = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        self.idle_timeout = idle_timeout
        self.schema: str | None = None
        """Once this is set, a transaction is refused if the tables are at another version."""
        self.on_removal: Callable[[list[str]], None] = lambda nonces: None
        """This is told of deleted runs after the commit, to remove what is kept elsewhere."""
        self._clock = clock
        self._engine = create_engine(self.url, connections)
        self._connections, self._turnstile = connections, Turnstile(connections)
        self._pid = os.getpid()
        self._place: list[Any] = []
        self._joined: weakref.WeakSet[Any] = weakref.WeakSet()
        """These callers' transactions have read the version, which can't change until they end."""
        self._clock_offset = -math.inf
        """The server's clock minus this machine's monotonic one. A reply's delay makes it low."""
        # SQLite's own wait for its write lock sleeps and isn't fair.
        self._writing: AbstractContextManager[Any] = (
            threading.Lock() if self.file else nullcontext()
        )
        self._in_use = sqlite_files.in_use if self.file else nullcontext
        self._closer = weakref.finalize(self, dispose, self._engine, self._pid)
        self._closer.atexit = False

    def __str__(self) -> str:
        if self.file:
            return str(self.file)
        shown = self.url.set(drivername="postgresql").render_as_string(hide_password=True)
        return without_password(shown).replace("%2C", ",")

    def dedicated(self) -> "Database":
        """The same database on a connection of its own, which a busy pool can't hold up."""
        url = self.url.render_as_string(hide_password=False)
        twin = Database(url, idle_timeout=self.idle_timeout, connections=1, clock=self._clock)
        twin._writing, twin.schema = self._writing, self.schema
        return twin

    def read(self, work: Callable[[Transaction], T], *, patience: float = RETRY_SECONDS) -> T:
        """Run `work` on one snapshot."""
        return self._retrying(lambda: self._transact(work, write=False), patience)

    def quick_read(self, work: Callable[[Transaction], T], *, patience: float = RETRY_SECONDS) -> T:
        """Like `read`, for one statement that doesn't need the time. It saves two round trips."""

        def look() -> T:
            with self._turn(), self._own_engine().connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                return work(Transaction(connection, math.nan))

        return self.read(work, patience=patience) if self.file else self._retrying(look, patience)

    def write(self, work: Callable[[Transaction], T], *, patience: float = RETRY_SECONDS) -> T:
        """Run `work` and commit, trying for `patience` seconds if the database is away or busy."""
        return self._retrying(lambda: self._transact(work, write=True), patience)

    @contextmanager
    def drafting(self) -> Iterator[float | None]:
        """Keep a connection free for a draft, and give its time: None if none came free.

        A draft that waited for its connection afterwards might be too old to land.
        """
        with ExitStack() as held:
            try:
                held.enter_context(self._turn())
            except sa.exc.TimeoutError:
                yield None
            else:
                yield self._estimate_now()

    def _estimate_now(self) -> float:
        """The time for a draft, without asking the server. It is never ahead of the server's."""
        if self._clock:
            return self._clock()
        return time.time() if self.file else time.monotonic() + self._clock_offset

    def commit(self, draft: Draft) -> bool:
        """Try once to commit a draft. Returns False if the run has changed, or if in doubt."""
        if self.file or self._clock:
            try:
                return self._transact(draft.replay, write=True)
            except (sa.exc.DBAPIError, sa.exc.TimeoutError):
                return False
        answer = self._execute_alone(*draft.as_statement(leeway=self.idle_timeout / 2))
        if answer is None:
            return False
        now, has_landed = answer
        if now < draft.now:  # the server's clock is the slower, or has been set back
            self._clock_offset = -math.inf
        self._saw_time(now)
        return bool(has_landed)

    def _execute_alone(self, statement: str, values: list[Any]) -> tuple[Any, ...] | None:
        """Run one statement and return its first row, or None on an error.

        This uses the driver directly, or each turn would pay for SQLAlchemy's layers.
        """
        try:
            pooled = self._own_engine().raw_connection()
        except (self._engine.dialect.loaded_dbapi.Error, sa.exc.SQLAlchemyError):
            return None
        connection: Any = pooled.driver_connection
        try:
            connection.autocommit = True
            row: tuple[Any, ...] | None = connection.execute(statement, values).fetchone()
            connection.autocommit = False
            return row
        except BaseException as error:
            pooled.invalidate()
            if not isinstance(error, Exception):
                raise
            logger.debug("a draft failed: %s", reason_of(error))
            return None
        finally:
            pooled.close()

    def _saw_time(self, now: float) -> None:
        self._clock_offset = max(self._clock_offset, now - time.monotonic())

    def join(self, theirs: Any) -> Transaction:
        """The caller's own transaction, from a SQLAlchemy connection or session."""
        connection = theirs.connection() if hasattr(theirs, "get_bind") else theirs
        if not isinstance(connection, sa.Connection):
            cure = "Give a SQLAlchemy Connection or Session; from async code, inside run_sync."
            raise UsageError(f"a {type(theirs).__name__} is not a connection. {cure}")
        url = connection.engine.url
        elsewhere = UsageError(
            f"the connection is not to {self}, or has another search_path. Give the Client its "
            "database_url."
        )
        if url.get_backend_name() != self.url.get_backend_name():
            raise elsewhere
        if self.file:
            now = time.time()
            if Path(url.database or "").resolve() != self.file:
                raise elsewhere
        else:
            now, *place = connection.execute(_WHEN_AND_WHERE).one()
            if place != self._place:  # also after a restart
                _, *self._place = self.read(lambda tx: tx.execute(_WHEN_AND_WHERE).one())
            if place != self._place:
                raise elsewhere
        if self.schema and connection.get_transaction() not in self._joined:
            refuse_other(self, connection.scalar(_VERSION), self.schema)
            self._joined.add(connection.get_transaction())
        return Transaction(connection, self._clock() if self._clock else now)

    def finish_wiping(self) -> None:
        """Rebuild a SQLite file now, if a burst of deletions has put that off."""
        if self.file and sqlite_files.end_rest(self.file):
            self.write(lambda tx: setattr(tx, "erases", True))

    def close(self) -> None:
        """Close the pool. No thread may be using it, or that one could wait 30 s to connect."""
        with self._in_use():
            dispose(self._engine, self._pid)

    def _transact(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        engine = self._own_engine()
        writing = self._writing if write else nullcontext()
        with self._in_use(), writing, self._turn(), engine.connect() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                now, found = time.time(), connection.scalar(_VERSION) if self.schema else None
            else:
                if not write:
                    connection.execution_options(isolation_level="REPEATABLE READ")
                idle = f"{self.idle_timeout * 1000:.0f}"
                begin = _BEGIN_AT_VERSION if self.schema else _BEGIN
                now, *_, found = connection.execute(begin, {"idle": idle}).one()
                self._saw_time(now)
            if self.schema and found is None:  # a restore has made the tables, and is filling them
                raise sa.exc.OperationalError(None, None, LookupError("it is only half restored"))
            refuse_other(self, found, self.schema)
            tx = Transaction(connection, self._clock() if self._clock else now)
            result = work(tx)
            connection.commit()
            if self.file and tx.erases:
                sqlite_files.wipe_deleted(connection)
        if tx.removed:
            self.on_removal(tx.removed)
        return result

    def _turn(self) -> AbstractContextManager[None]:
        """Wait for a connection to be free. SQLite's writers wait for their lock instead."""
        self._own_engine()
        return nullcontext() if self.file else self._turnstile.turn()

    def _own_engine(self) -> sa.Engine:
        if self._pid != os.getpid():  # a forked child leaves its parent's connections alone
            self._engine.dispose(close=False)
            self._writing = threading.Lock() if self.file else nullcontext()
            self._turnstile = Turnstile(self._connections)
            self._pid = os.getpid()
        return self._engine

    def _retrying(self, transact: Callable[[], T], patience: float) -> T:
        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception(is_transient),
                wait=tenacity.wait_random_exponential(multiplier=0.02, max=1),
                stop=tenacity.stop_after_delay(patience) & tenacity.stop_after_attempt(2),
                before_sleep=self._log_retry,
                reraise=True,
            )(transact)
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            raise StorageError(
                f"the database {self} can't be used: {reason_of(error)}. {cure_for(error)}",
                code=None if is_transient(error) else "DATABASE_ERROR",
            ) from error

    def _log_retry(self, state: tenacity.RetryCallState) -> None:
        if state.attempt_number % 20 == 0 and state.outcome:
            logger.warning("still waiting for %s: %s", self, reason_of(state.outcome.exception()))
