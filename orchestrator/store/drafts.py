"""A change to a run that is worked out in memory, and then committed in one round trip.

The process remembers how its last commit left the run. A draft starts from that and reads nothing,
and its writes land only if the run's `version` is still the remembered one, and no ancestor
has left it an order. A `NewRunDraft` makes a run, and lands only if the id is free.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core import jsontext
from orchestrator.store import notices
from orchestrator.store.runs import create as create_run
from orchestrator.store.tables import definitions, runs
from orchestrator.store.transaction import CLOCK, Columns, Transaction
from orchestrator.store.version import STORED_VERSION


class _Update(NamedTuple):
    table: sa.Table
    key: Columns
    columns: Columns


class Draft(Transaction):
    def __init__(
        self, run_id: str, version: int, now: float, *, takes_orders: bool = False
    ) -> None:
        super().__init__(None, now)
        self._takes_orders = takes_orders
        self._key: Columns = {"id": run_id, "version": version}
        self._inserts: dict[sa.Table, list[Columns]] = {}
        self._updates: list[_Update] = []

    def insert(self, table: sa.Table, rows: Sequence[Columns]) -> None:
        self._inserts.setdefault(table, []).extend(map(dict, rows))

    def update(self, table: sa.Table, key: Columns, columns: Columns) -> None:
        """Merge this into any earlier write of the row, which one statement can touch only once."""
        inserted = [row for row in self._inserts.get(table, ()) if key.items() <= row.items()]
        updated = [each.columns for each in self._updates if each[:2] == (table, key)]
        for row in inserted or updated:
            row.update(columns)
        if not (inserted or updated):
            self._updates.append(_Update(table, key, dict(columns)))

    def replay(self, tx: Transaction) -> bool:
        """Make the writes in a real transaction. Returns False if the run has changed."""
        if not self._replay_guard(tx):
            return False
        updates, inserts = self.other_writes()
        for update in updates:
            tx.update(*update)
        for table, rows in inserts.items():
            tx.insert(table, rows)
        return True

    def as_statement(self, leeway: float) -> tuple[str, list[Any]]:
        """The draft as one PostgreSQL statement, and its parameters.

        The statement returns the time, and whether it wrote. It writes only if its guard holds and
        the database's clock is at most `leeway` seconds after `now`.
        """
        guard, of_guard = self._guard()
        updates, inserts = self.other_writes()
        values = [
            *(*of_guard, self.now, leeway),
            *itertools.chain(*([*columns.values(), *key.values()] for _, key, columns in updates)),
            *map(jsontext.encode, inserts.values()),
        ]
        shapes = tuple((table, tuple(key), tuple(columns)) for table, key, columns in updates)
        return _statement(guard, shapes, tuple(inserts)), values

    def other_writes(self) -> tuple[list[_Update], dict[sa.Table, list[Columns]]]:
        """The updates and inserts besides that of the run's own row."""
        return [each for each in self._updates if each.table is not runs], self._inserts

    def _guard(self) -> tuple[str, list[Any]]:
        """The write to the run's row, on which all others depend, and its parameters."""
        key, columns = self._key, self._own_columns()
        write = _update(runs, tuple(key), tuple(columns))
        is_free = f" AND {_HAS_NO_ORDERS}" if self._takes_orders else ""
        return f"{write}{is_free} AND {_IS_ON_TIME}", [*columns.values(), *key.values()]

    def _replay_guard(self, tx: Transaction) -> bool:
        if self._takes_orders and notices.orders(tx, self._key["id"]):
            return False
        return tx.update_counted(runs, self._key, self._own_columns()) > 0

    def _own_columns(self) -> Columns:
        [own] = (each for each in self._updates if each.table is runs)
        return own.columns


class NewRunDraft(Draft):
    """It lands only if the id is free, the definition is stored and the schema is this one."""

    def __init__(self, row: Columns, now: float, schema: str | None) -> None:
        super().__init__(row["id"], row["version"], now)
        self._row, self._schema = row, schema

    def _guard(self) -> tuple[str, list[Any]]:
        return _NEW_RUN, [jsontext.encode([self._own_columns()]), self._schema]

    def _replay_guard(self, tx: Transaction) -> bool:
        return create_run(tx, self._own_columns())

    def _own_columns(self) -> Columns:
        return self._row | super()._own_columns()


@functools.lru_cache(maxsize=256)
def _statement(
    guard: str,
    updates: tuple[tuple[sa.Table, tuple[str, ...], tuple[str, ...]], ...],
    inserts: tuple[sa.Table, ...],
) -> str:
    """Its parameters are the guard's, each update's, and each table's rows."""
    writes = [*itertools.starmap(_update, updates), *(f"{_insert(t)} WHERE true" for t in inserts)]
    parts = [
        f"guard AS ({guard} RETURNING 1)",
        *(f"w{n} AS ({write} AND EXISTS (SELECT FROM guard))" for n, write in enumerate(writes)),
    ]
    return f"WITH {', '.join(parts)} SELECT {CLOCK}, EXISTS (SELECT FROM guard) AS landed"


@functools.lru_cache(maxsize=256)
def _update(table: sa.Table, key: tuple[str, ...], columns: tuple[str, ...]) -> str:
    changes, conditions = ([f'"{name}" = %s' for name in names] for names in (columns, key))
    return f"UPDATE {table.name} SET {', '.join(changes)} WHERE {' AND '.join(conditions)}"


def _insert(table: sa.Table) -> str:
    names = ", ".join(f'"{column.name}"' for column in table.c)
    rows = f"json_populate_recordset(CAST(NULL AS {table.name}), %s)"
    return f"INSERT INTO {table.name} ({names}) SELECT {names} FROM {rows} AS given"


_IS_ON_TIME = f"{CLOCK} - %s BETWEEN 0 AND %s"
_HAS_NO_ORDERS = (
    "NOT EXISTS (SELECT FROM orchestrator_notices "
    f"WHERE run_id = {runs.name}.id AND kind != '{notices.REPORT}')"
)
_NEW_RUN = (
    f"{_insert(runs)} WHERE {STORED_VERSION} = %s AND EXISTS (SELECT FROM {definitions.name} "
    f"WHERE digest = given.definition FOR KEY SHARE) AND {_IS_ON_TIME} ON CONFLICT DO NOTHING"
)
