"""Connections to SQLite files: private, thorough in deleting, and never carried across a fork."""

import contextlib
import logging
import os
import sqlite3
import stat
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from orchestrator.core.errors import StorageError
from orchestrator.core.settings import DEFAULT_FILE

logger = logging.getLogger(__name__)

OLDEST_VERSION = (3, 31)
_BUSY_SECONDS = 5.0
_FORK_WAIT_SECONDS = 60.0  # only so that a transaction which hangs can't hang the program
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
_ALWAYS_REBUILT_BYTES = 8 * 2**20
_LARGEST_REBUILT_BYTES = 256 * 2**20  # a larger file would stay locked for too long
_REST_PER_SECOND_REBUILT = 10
_OTHERS = stat.S_IRWXG | stat.S_IRWXO

# By file, since a program may make a new client for each deletion.
_resting_until: dict[str, float] = {}
_put_off: set[str] = set()


class _Connection(sqlite3.Connection):
    inode: int | None
    """The inode of the file that this connection opened."""


class _ForkGuard:
    """Closes every connection before a fork, once the transactions in progress have ended.

    SQLite remembers a process's file locks in memory, which a child inherits without the locks.
    Another process would then take itself for the last user, and delete the child's log.
    """

    def __init__(self) -> None:
        self.engines: weakref.WeakSet[sa.Engine] = weakref.WeakSet()
        self.connections: weakref.WeakSet[_Connection] = weakref.WeakSet()
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._before, after_in_parent=self._after, after_in_child=self._reset
            )

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Hold off forks. A thread may enter again while it is inside."""
        thread = threading.get_ident()
        if self._pid != os.getpid():  # forked from C, as by uWSGI, which runs no handler
            self._reset()
            self._close_all()
        with self.changed:
            self.changed.wait_for(lambda: not self._forks or thread in self._users)
            self._users.append(thread)
        try:
            yield
        finally:
            with self.changed:
                self._users.remove(thread)
                self.changed.notify_all()

    def _before(self) -> None:
        self.changed.acquire()
        self._forks += 1
        self.changed.wait_for(
            lambda: set(self._users) <= {threading.get_ident()}, _FORK_WAIT_SECONDS
        )
        if not self._users:
            self._close_all()

    def _after(self) -> None:
        self._forks -= 1
        self.changed.notify_all()
        self.changed.release()

    def _reset(self) -> None:
        self.changed = threading.Condition()
        self._users: list[int] = []
        self._forks, self._pid = 0, os.getpid()

    def _close_all(self) -> None:
        for engine in list(self.engines):
            engine.dispose()
        for connection in list(self.connections):  # also those that a closed pool has let go of
            connection.close()


_guard = _ForkGuard()
in_use = _guard.in_use


def create_engine(url: sa.URL, **pool: Any) -> sa.Engine:
    """Make an engine for a file. Its connections may be used only inside `in_use()`."""
    file = Path(url.database or "")

    def refuse_if_replaced(connection: _Connection, *_: object) -> None:
        if connection.inode != _inode(file):  # or commits would go to a file that has no name
            raise sa.exc.InvalidatePoolError(f"{file} was deleted or replaced")

    engine = sa.create_engine(url, creator=lambda: _connect(file), **pool)
    sa.event.listen(engine, "checkout", refuse_if_replaced)
    with _guard.changed:
        _guard.engines.add(engine)
    return engine


def wipe_deleted(connection: sa.Connection) -> None:
    """After a deletion, remove the copies of its rows that `secure_delete` doesn't reach.

    The write-ahead log holds pages as they were. And when SQLite moves rows between pages, it may
    leave pieces behind in a page's unused space, which only rebuilding the file clears.
    """
    _rebuild(connection)
    is_busy, *_ = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
    if is_busy:
        logger.warning(
            "another transaction is using %s, so what was deleted stays on disk until the next "
            "deletion, or until the last process closes the file.",
            connection.engine.url.database,
        )


def end_rest(file: Path) -> bool:
    """Let the next deletion rebuild the file. Returns whether an earlier one still needs that."""
    _resting_until.pop(str(file), None)
    return str(file) in _put_off


def _rebuild(connection: sa.Connection) -> None:
    """VACUUM the file if it has only our tables. A large one rests between rebuilds."""
    size, is_shared = connection.exec_driver_sql(
        "SELECT page_size * (page_count - freelist_count), EXISTS (SELECT 1 FROM sqlite_master "
        "WHERE tbl_name NOT GLOB 'orchestrator_*' AND tbl_name NOT GLOB 'sqlite_*') "
        "FROM pragma_page_size, pragma_page_count, pragma_freelist_count"
    ).one()
    if is_shared or size > _LARGEST_REBUILT_BYTES:
        return
    file, began = str(connection.engine.url.database), time.monotonic()
    if size > _ALWAYS_REBUILT_BYTES and began < _resting_until.get(file, 0):
        _put_off.add(file)
        return
    _put_off.discard(file)
    try:
        connection.exec_driver_sql("VACUUM")
    except sa.exc.OperationalError as error:  # the deletion stands, and must not be retried
        logger.warning("%s wasn't rebuilt: %s", file, error.orig)
    _resting_until[file] = began + (time.monotonic() - began) * _REST_PER_SECOND_REBUILT


def _connect(file: Path) -> _Connection:
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        raise StorageError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and orchestrator needs "
            f"{'.'.join(map(str, OLDEST_VERSION))} or later. Use a newer Python, or set "
            "ORCHESTRATOR_DATABASE_URL to a PostgreSQL database.",
            code="DATABASE_ERROR",
        )
    # One at a time, since closing a file drops every lock that the process has on it.
    with _guard.changed:
        try:
            _create_privately(file)
        except OSError as error:
            raise sqlite3.DatabaseError(str(error)) from error
        connection = sqlite3.connect(
            file,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            factory=_Connection,
        )
        connection.inode = _inode(file)
        _guard.connections.add(connection)
    try:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _create_privately(file: Path) -> None:
    """Make the file if it is missing. SQLite gives its log and its index the same mode."""
    if not file.parent.is_dir():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if file.parent.name == DEFAULT_FILE.parent.name:
            (file.parent / ".gitignore").write_text("*\n")
    with contextlib.suppress(FileExistsError):
        file.touch(mode=0o600, exist_ok=False)
    if os.name == "posix" and file.match(str(DEFAULT_FILE)):  # any other is the user's to share
        for path in (file.parent, *file.parent.glob(f"{file.name}*")):
            _shut_out_others(path)


def _shut_out_others(path: Path) -> None:
    try:
        if (mode := stat.S_IMODE(path.stat().st_mode)) & _OTHERS:
            path.chmod(mode & ~_OTHERS)
    except FileNotFoundError:
        pass  # a log, which its last user has just removed
    except OSError as error:
        logger.warning("other users may be able to read %s: %s", path, error.strerror)


def _inode(file: Path) -> int | None:
    try:
        return file.stat().st_ino
    except OSError:
        return None
