"""The transaction that every query is run on, with the database's time at its start."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from orchestrator.core.tenants import TenantLimits
from orchestrator.store.tables import StepRow

Columns = dict[str, Any]
CLOCK = "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"
"""PostgreSQL's clock, in seconds."""


class DraftCannotRead(Exception):
    """A draft was asked to read something, which takes a real transaction."""


class Transaction:
    def __init__(self, connection: sa.Connection | None, now: float) -> None:
        self._connection, self.now = connection, now
        self.cached_steps: Mapping[tuple[str, int], StepRow] = {}
        """The rows that a draft may use without reading them."""
        self.steps: dict[tuple[str, int], StepRow] = {}
        """The steps that it has locked or written, as they now stand, by run and number."""
        self.tenants: dict[str, TenantLimits] = {}
        """The limits of the tenants that it has locked."""
        self.erases = False
        """Work that deletes users' text sets this, so that SQLite's files keep no copy of it."""
        self.removed: list[str] = []
        """The nonces of the runs that it has deleted."""

    @property
    def is_draft(self) -> bool:
        return self._connection is None

    @property
    def connection(self) -> sa.Connection:
        if self._connection is None:
            raise DraftCannotRead
        return self._connection

    def execute(
        self, statement: sa.Executable, parameters: Any = None
    ) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def insert(self, table: sa.Table, rows: Sequence[Columns]) -> None:
        self.execute(_insert(table), rows)

    def update(self, table: sa.Table, key: Columns, columns: Columns) -> None:
        self.update_counted(table, key, columns)

    def update_counted(self, table: sa.Table, key: Columns, columns: Columns) -> int:
        wanted = {f"its_{name}": value for name, value in key.items()}
        return self.execute(_update(table, tuple(key)), wanted | columns).rowcount

    def insert_if_new(self, table: sa.Table, row: Columns) -> bool:
        statement = _insert_if_new(table, self.connection.dialect.name)
        return self.execute(statement, row).rowcount > 0


# Building a statement costs more than running it.
_insert = functools.cache(sa.insert)


@functools.cache
def _update(table: sa.Table, key: tuple[str, ...]) -> sa.Executable:
    return sa.update(table).where(*(table.c[name] == sa.bindparam(f"its_{name}") for name in key))


@functools.cache
def _insert_if_new(table: sa.Table, dialect: str) -> sa.Executable:
    # It is counted, since RETURNING would need SQLite 3.35.
    insert = upsert(table, dialect).on_conflict_do_nothing()
    return insert.execution_options(preserve_rowcount=True)


def upsert(table: sa.Table, dialect: str) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
