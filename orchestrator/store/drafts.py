"""A change to a run that is worked out in memory, and then committed in one round trip.

The process remembers how its last commit left the run. A draft starts from that and reads nothing,
and its writes land only if the run's `version` is still the remembered one, and no ancestor
has left it an order.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core import jsontext
from orchestrator.store import notices
from orchestrator.store.tables import runs
from orchestrator.store.transaction import CLOCK, Columns, Transaction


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
        self._guard = {"id": run_id, "version": version}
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
        guard, *updates = self._guarded_updates()
        if self._takes_orders and notices.orders(tx, guard.key["id"]):
            return False
        if not tx.update_counted(*guard):
            return False
        for update in updates:
            tx.update(*update)
        for table, rows in self._inserts.items():
            tx.insert(table, rows)
        return True

    def as_statement(self, leeway: float) -> tuple[str, list[Any]]:
        """The draft as one PostgreSQL statement, and its parameters.

        The statement returns the time, and whether it wrote. It writes only if the run's version is
        unchanged and the database's clock is at most `leeway` seconds after `now`.
        """
        updates = self._guarded_updates()
        of_guard, *of_others = ([*columns.values(), *key.values()] for _, key, columns in updates)
        values = [
            *(*of_guard, self.now, leeway),
            *itertools.chain(*of_others),
            *map(jsontext.encode, self._inserts.values()),
        ]
        return _statement(
            tuple((table.name, tuple(key), tuple(columns)) for table, key, columns in updates),
            tuple(self._inserts),
            self._takes_orders,
        ), values

    def _guarded_updates(self) -> list[_Update]:
        """The updates, with that of the run's row first, since it takes the lock."""
        [own] = (each for each in self._updates if each.table is runs)
        return [own._replace(key=self._guard), *(each for each in self._updates if each is not own)]


@functools.lru_cache(maxsize=256)
def _statement(
    updates: tuple[tuple[str, tuple[str, ...], tuple[str, ...]], ...],
    inserts: tuple[sa.Table, ...],
    takes_orders: bool,
) -> str:
    """Its parameters are the guard's, a time and a leeway, each update's, and each table's rows."""

    def equal(names: Sequence[str]) -> list[str]:
        return [f'"{name}" = %s' for name in names]

    guard, *writes = (
        f"UPDATE {table} SET {', '.join(equal(columns))} WHERE {' AND '.join(equal(key))}"
        for table, key, columns in updates
    )
    if takes_orders:
        orders = f"run_id = {runs.name}.id AND kind != '{notices.REPORT}'"
        guard += f" AND NOT EXISTS (SELECT FROM orchestrator_notices WHERE {orders})"
    for table in inserts:
        names = ", ".join(f'"{column.name}"' for column in table.c)
        rows = f"json_populate_recordset(CAST(NULL AS {table.name}), %s)"
        writes.append(f"INSERT INTO {table.name} ({names}) SELECT {names} FROM {rows} WHERE true")
    parts = [
        f"guard AS ({guard} AND {CLOCK} - %s BETWEEN 0 AND %s RETURNING 1)",
        *(f"w{n} AS ({write} AND EXISTS (SELECT FROM guard))" for n, write in enumerate(writes)),
    ]
    return f"WITH {', '.join(parts)} SELECT {CLOCK}, EXISTS (SELECT FROM guard) AS landed"
