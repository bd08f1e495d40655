"""The rows that a run's result is built from: read from the database, or kept in memory."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.events import Event
from orchestrator.store import calls, runs, steps, tables
from orchestrator.store.drafts import Draft
from orchestrator.store.tables import CallRow, RunRow, StepRow
from orchestrator.store.transaction import Columns, Transaction

_MOST_BYTES = 150_000
"""Past this, reading a run back is a small part of its cost."""
_BYTES_A_ROW = 1000
_KEYS = {
    tables.events: ("number",),
    tables.steps: ("number",),
    tables.calls: ("step", "place", "epoch"),
    tables.labels: ("key",),
}


class RunRows(NamedTuple):
    events: list[Event]
    steps: list[StepRow]
    calls: list[CallRow]
    """These are its descendants' too. They have no texts, and may lack any that used nothing."""
    labels: dict[str, str]


def read(tx: Transaction, run: RunRow) -> RunRows:
    return RunRows(
        runs.log(tx, run.id, upto=run.last_event),
        steps.of_run(tx, run.id),
        calls.notable(tx, run),
        runs.labels_of(tx, [run.id])[run.id],
    )


class Replica:
    """A copy of a new run's rows, which is exact as long as it is given every change to the run."""

    def __init__(self, version: int) -> None:
        self.run: RunRow | None = None
        self._version, self._size = version, 0
        self._rows: dict[sa.Table, dict[tuple[Any, ...], Columns]] = {table: {} for table in _KEYS}

    def follow(self, tx: Transaction, found_version: int, run: RunRow) -> bool:
        """Take in a committed change. After False, the replica must be dropped."""
        if not isinstance(tx, Draft) or found_version != self._version or run.has_children:
            return False
        updates, inserts = tx.other_writes()
        for table, rows in inserts.items():
            for row in rows if table in _KEYS else ():
                self._rows[table][_key(table, row)] = _without_texts(row)
                self._size += _BYTES_A_ROW + len(row.get("data", "")) + len(row.get("work", ""))
        for table, key, columns in updates:
            if table in _KEYS and (kept := self._rows[table].get(_key(table, key))):
                kept |= _without_texts(columns)
        self.run, self._version = run, run.version
        return self._size <= _MOST_BYTES

    def rows(self) -> RunRows:
        """New objects each time, so the caller may change them."""
        events, of_steps, of_calls, labels = (self._rows[table].values() for table in _KEYS)
        return RunRows(
            [runs.event_of(SimpleNamespace(**row)) for row in events],
            [StepRow.of(row) for row in of_steps],
            [CallRow.of(row) for row in of_calls],
            dict(sorted((row["key"], row["value"]) for row in labels)),
        )


def _key(table: sa.Table, row: Columns) -> tuple[Any, ...]:
    return tuple(row[name] for name in _KEYS[table])


def _without_texts(row: Columns) -> Columns:
    return {name: value for name, value in row.items() if name not in calls.TEXTS}
