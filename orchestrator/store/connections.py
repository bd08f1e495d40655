"""Opening a database: reading its URL, setting up the driver, and classifying its errors."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import sqlalchemy as sa

from orchestrator.core.errors import UsageError
from orchestrator.core.secrets import without_password
from orchestrator.store import sqlite_files

_READ_ONLY = "25006"
_MISSING_TABLE_OR_COLUMN = ("42P01", "42703")
_HOST = r"(\[[^\]]+\]|[^\[\]:,/?@]+)(?::([0-9]+))?"
_HOST_LIST = re.compile(rf"(postgres[\w+]*://(?:[^@/]*@)?)({_HOST}(?:,{_HOST})+)(?=[/?]|$)")


def parse_url(text: str) -> sa.URL:
    try:
        url = _with_host_list(text) or sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql") and "@" not in (url.host or ""):
        return url.set(drivername="postgresql+psycopg")
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        file = Path(os.path.expanduser(url.database or "")).resolve()  # noqa: PTH111 - never raises
        return sa.URL.create("sqlite", database=str(file))
    raise UsageError(
        f"the database URL {without_password(text)!r} can't be used. Write it like "
        "postgresql://user:password@host/name (with @ in a password as %40, and several hosts as "
        "one:5432,two:5432) or sqlite:///runs.db.",
        code="INVALID_SETTING",
    )


def _with_host_list(text: str) -> sa.URL | None:
    """libpq's `one:5432,two:5432` as SQLAlchemy spells it. None if the URL has no such list."""
    if not (found := _HOST_LIST.match(text)):
        return None
    servers = re.findall(_HOST, found[2])
    query = {"host": ",".join(unquote(host.strip("[]")) for host, _ in servers)}
    if any(port for _, port in servers):
        query["port"] = ",".join(port or "5432" for _, port in servers)
    return sa.make_url(found[1] + text[found.end() :]).update_query_dict(query)


def create_engine(url: sa.URL, connections: int) -> sa.Engine:
    pool: dict[str, Any] = {"pool_size": connections, "max_overflow": 0, "hide_parameters": True}
    if url.drivername == "sqlite":
        return sqlite_files.create_engine(url, **pool)
    # Without these, a server that vanishes leaves its clients blocked for a quarter of an hour.
    wanted: dict[str, Any]
    wanted = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
    if "," in ",".join(url.normalized_query.get("host", ())):  # the first may be a standby
        wanted["target_session_attrs"] = "read-write"
    unset = {name: value for name, value in wanted.items() if name not in url.query}
    engine = sa.create_engine(url, connect_args=unset, isolation_level="READ COMMITTED", **pool)
    sa.event.listen(engine, "connect", _adapt_to_pooler, insert=True)
    sa.event.listen(engine, "do_executemany", _execute_one_by_one)
    sa.event.listen(engine, "handle_error", _leave_a_read_only_server)
    return engine


def _leave_a_read_only_server(context: sa.engine.ExceptionContext) -> None:
    """Drop a read-only connection. After a failover, a new one may be able to write."""
    if _sqlstate(context.original_exception) == _READ_ONLY:
        context.is_disconnect = True


def _execute_one_by_one(cursor: Any, statement: str, rows: Any, _: object) -> bool:
    """Run a batch row by row, since psycopg would pipeline it.

    A process that freezes in a pipeline never counts as idle, and so would keep its locks for ever.
    """
    for row in rows:
        cursor.execute(statement, row)
    return True


def _adapt_to_pooler(connection: Any, _: object) -> None:
    """Turn off prepared statements behind a pooler, which may switch the server's connection.

    A pooler is recognised by the process id that it makes up.
    """
    if connection.execute("SELECT pg_backend_pid()").fetchone()[0] != connection.info.backend_pid:
        connection.prepare_threshold = None
    connection.rollback()


def is_pooled(connection: Any) -> bool:
    """Whether `_adapt_to_pooler` found this connection of the driver's to lead to a pooler."""
    return connection.prepare_threshold is None


def dispose(engine: sa.Engine, owner: int) -> None:
    engine.dispose(close=owner == os.getpid())


def is_transient(error: BaseException) -> bool:
    transient = sa.exc.OperationalError | sa.exc.InterfaceError | sa.exc.TimeoutError
    is_dropped = getattr(error, "connection_invalidated", False)
    return isinstance(error, transient) or is_dropped or _lacks_tables(error)


def _lacks_tables(error: BaseException) -> bool:
    """Whether a table or column is gone, as it is during a restore and after an older one."""
    return isinstance(error, sa.exc.DBAPIError) and (
        _sqlstate(error) in _MISSING_TABLE_OR_COLUMN
        or reason_of(error).startswith(("no such table", "no such column"))
    )


def cure_for(error: BaseException) -> str:
    if _lacks_tables(error):
        return "If it has been emptied or restored, run `orchestrator migrate`."
    return "Check that it is running and writable, and that ORCHESTRATOR_DATABASE_URL is right."


def _sqlstate(error: BaseException) -> str | None:
    return getattr(getattr(error, "orig", error), "sqlstate", None)


def reason_of(error: BaseException | None) -> str:
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]
