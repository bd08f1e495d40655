"""PostgreSQL's sign of a worker's process: an advisory lock, which ends with its session."""

import hashlib
import os
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from orchestrator.store.connections import is_pooled
from orchestrator.store.transaction import Transaction

_TAKE = sa.text("SELECT pg_try_advisory_lock(:key)")
# Shared, so that those who look never take each other for the holder.
_IS_FREE = sa.text("SELECT pg_try_advisory_xact_lock_shared(:key)")


class SessionLock:
    def __init__(self, process: str) -> None:
        self._key = _key(process)
        self._connection: Any = None
        self._is_held = False
        os.register_at_fork(after_in_child=self._leave_to_parent)

    def hold(self, tx: Transaction) -> None:
        """Take the lock, once on each connection. A pooler's session would outlive this process."""
        if not _is_postgres(tx):
            return
        if (connection := tx.connection.connection.driver_connection) is not self._connection:
            self._connection, self._is_held = connection, False
        if not (self._is_held or is_pooled(connection)):
            self._is_held = bool(tx.execute(_TAKE, {"key": self._key}).scalar())

    def _leave_to_parent(self) -> None:
        """Drop a forked child's copy of the socket. To close it properly would end the session."""
        if (connection := self._connection) is not None and not connection.closed:
            with Path(os.devnull).open("rb") as nothing:
                os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)
        self._connection = None


def is_held(tx: Transaction, process: str) -> bool:
    return _is_postgres(tx) and not tx.execute(_IS_FREE, {"key": _key(process)}).scalar()


def session_of(tx: Transaction) -> tuple[object, object]:
    """A value that changes when this connection is replaced, or the server behind its pooler is."""
    started = tx.execute(sa.text("SELECT pg_postmaster_start_time()")) if _is_postgres(tx) else None
    return tx.connection.connection.driver_connection, started and started.scalar()


def _is_postgres(tx: Transaction) -> bool:
    return tx.connection.dialect.name == "postgresql"


def _key(process: str) -> int:
    return int.from_bytes(hashlib.sha256(process.encode()).digest()[:8], signed=True)
