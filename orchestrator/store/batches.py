"""Queries on a run's batches of children and their items. To write, hold the run's lock."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.core import jsontext
from orchestrator.store.rows import in_parts
from orchestrator.store.tables import STEP_ENDINGS, StepRow, calls, steps
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import BatchRow, ItemRow, batches, items

_OF_RUN = batches.c.run_id == sa.bindparam("run")
_IS_OPEN = batches.c.status == sa.literal_column("'open'")
_FIND = sa.select(batches).where(batches.c.key == sa.bindparam("batch"))
_AT_PLACE = sa.select(batches).where(
    _OF_RUN,
    batches.c.step.is_(None)
    | (batches.c.step == sa.bindparam("number")) & (batches.c.place == sa.bindparam("at")),
)
_OF_ITS_STEP = (steps.c.run_id == batches.c.run_id) & (steps.c.number == batches.c.step)
_OF_ITS_CALL = sa.and_(*(calls.c[name] == batches.c[name] for name in ("run_id", "step", "place")))
_STEP_HAS_ENDED = sa.exists().where(_OF_ITS_STEP, steps.c.status.in_(STEP_ENDINGS))
_IS_CANCELLED = sa.exists().where(_OF_ITS_CALL, calls.c.cancelled_after.is_not(None))
_OPEN = (
    sa.select(batches, (_STEP_HAS_ENDED | _IS_CANCELLED).label("is_unwanted"))
    .where(_OF_RUN, _IS_OPEN)
    .order_by(batches.c.made_at)
)
_OF_BATCH = items.c.batch == sa.bindparam("key")
_PENDING = (
    sa.select(items)
    .where(_OF_BATCH, items.c.status == "pending")
    .order_by(items.c.number)
    .limit(sa.bindparam("most"))
)
_STATUS = sa.select(items.c.status, items.c.halted_after).where(
    _OF_BATCH, items.c.number == sa.bindparam("index")
)


def create(tx: Transaction, starts: Sequence[str], **columns: Any) -> BatchRow:
    """Store a batch with an item for each first event in `starts`."""
    counts = jsontext.encode({"pending": len(starts)})
    row = dict.fromkeys(batches.c.keys()) | columns | {"counts": counts}
    tx.insert(batches, [row])
    fresh = {"batch": row["key"], "status": "pending"}
    _insert_items(tx, [fresh | {"number": n, "start": start} for n, start in enumerate(starts)])
    return BatchRow.of(row)


def _insert_items(tx: Transaction, rows: Sequence[dict[str, Any]]) -> None:
    for some in in_parts(rows):
        # With RETURNING, SQLAlchemy puts many rows into one statement.
        tx.execute(sa.insert(items).returning(items.c.number), some)


def copy(tx: Transaction, source: BatchRow, kept: sa.ColumnElement[bool], **columns: Any) -> None:
    """Copy a batch. The items that aren't `kept` start afresh, with no child."""
    row = vars(source) | columns
    tx.insert(batches, [row])
    afresh = dict.fromkeys(("child_id", "result", "halted_after", "ended_after"))
    afresh["status"] = "pending"
    changed = {name: sa.case((kept, items.c[name]), else_=value) for name, value in afresh.items()}
    changed["batch"] = sa.literal(row["key"])  # type: ignore[assignment]
    theirs = sa.select(*(changed.get(column.name, column) for column in items.c))
    tx.execute(
        sa.insert(items).from_select(list(items.c), theirs.where(items.c.batch == source.key))
    )
    recount(tx, BatchRow.of(row))


def find(tx: Transaction, key: str) -> BatchRow | None:
    return BatchRow.first(tx.execute(_FIND, {"batch": key}))


def at_place(tx: Transaction, step: StepRow, place: str) -> BatchRow | None:
    """The batch of a call. The one that a run was submitted with is that of its only call."""
    found = tx.execute(_AT_PLACE, {"run": step.run_id, "number": step.number, "at": place})
    return BatchRow.first(found)


def of_run(tx: Transaction, run_id: str) -> list[BatchRow]:
    query = sa.select(batches).where(_OF_RUN).order_by(batches.c.made_at, batches.c.key)
    return BatchRow.read(tx.execute(query, {"run": run_id}))


def open_of(tx: Transaction, run_id: str) -> list[tuple[BatchRow, bool]]:
    """Each open batch, and whether its call has been cancelled or its step has ended."""
    found = BatchRow.read(tx.execute(_OPEN, {"run": run_id}))
    return [(batch, bool(vars(batch).pop("is_unwanted"))) for batch in found]


def open_places(tx: Transaction, step: StepRow) -> set[str]:
    query = sa.select(batches.c.place).where(_OF_RUN, _IS_OPEN, batches.c.step == step.number)
    return set(tx.execute(query, {"run": step.run_id}).scalars())


def drop_unseen_ends(tx: Transaction, step: StepRow) -> None:
    """Mark as dropped the step's ended batches whose calls have no outcome."""
    has_outcome = sa.exists().where(_OF_ITS_CALL, calls.c.outcome.is_not(None))
    ended = (batches.c.step == step.number) & (batches.c.status == "ended") & ~has_outcome
    tx.execute(
        sa.update(batches).where(_OF_RUN, ended).values(status="dropped"), {"run": step.run_id}
    )


def update(tx: Transaction, batch: BatchRow, **columns: Any) -> None:
    if changed := {name: value for name, value in columns.items() if vars(batch)[name] != value}:
        tx.update(batches, {"key": batch.key}, changed)
        vars(batch).update(changed)


def counts_of(batch: BatchRow) -> Counter[str]:
    return Counter(jsontext.decode(batch.counts))


def recount(tx: Transaction, batch: BatchRow) -> None:
    query = sa.select(items.c.status, sa.func.count()).where(_OF_BATCH).group_by(items.c.status)
    counts = {row[0]: row[1] for row in tx.execute(query, {"key": batch.key})}
    update(tx, batch, counts=jsontext.encode(counts))


def move(
    tx: Transaction, batch: BatchRow, moves: Iterable[tuple[int, str, dict[str, Any]]]
) -> None:
    """Change items, each given by its number, its old status and its new columns."""
    counts = counts_of(batch)
    for number, old, columns in moves:
        tx.update(items, {"batch": batch.key, "number": number}, columns)
        counts[old] -= 1
        counts[columns["status"]] += 1
    update(tx, batch, counts=jsontext.encode(+counts))


def requeue(tx: Transaction, batch: BatchRow, *, but: Collection[str]) -> None:
    """Make every item pending again, except those with one of these statuses."""
    again = sa.update(items).where(_OF_BATCH, items.c.status.not_in(["pending", *but]))
    tx.execute(again.values(status="pending", result=None, ended_after=None), {"key": batch.key})
    recount(tx, batch)


def next_pending(tx: Transaction, batch: BatchRow, most: int) -> list[ItemRow]:
    return ItemRow.read(tx.execute(_PENDING, {"key": batch.key, "most": most}))


def status_of(tx: Transaction, batch: BatchRow, number: int) -> tuple[str | None, int | None]:
    """An item's `status` and `halted_after`. It has neither once an erasure has removed it."""
    found = tx.execute(_STATUS, {"key": batch.key, "index": number}).first()
    return (found.status, found.halted_after) if found else (None, None)


def page(
    tx: Transaction,
    key: str,
    limit: int | None,
    *,
    after: int = -1,
    skip: int = 0,
    statuses: Collection[str] | None = None,
) -> list[ItemRow]:
    """A batch's items in order, from the first after the number `after`."""
    query = sa.select(items).where(_OF_BATCH, items.c.number > after).order_by(items.c.number)
    if statuses is not None:
        query = query.where(items.c.status.in_(list(statuses)))
    return ItemRow.read(tx.execute(query.offset(skip or None).limit(limit), {"key": key}))


def results(tx: Transaction, key: str) -> list[str]:
    query = sa.select(items.c.result).where(_OF_BATCH).order_by(items.c.number)
    return list(tx.execute(query, {"key": key}).scalars())
