"""Queries that read a part of a tree, however wide it is."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from orchestrator.store import trees
from orchestrator.store.requests import IS_OPEN, OPENING
from orchestrator.store.tables import RequestRow, RunRow, StepRow, events, requests, runs, steps
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import BatchRow, ItemRow, batches, items


def has_more_descendants(tx: Transaction, run: RunRow, than: int) -> bool:
    return tx.execute(trees.ids_below(run).offset(than).limit(1)).first() is not None


def batch_of_call(tx: Transaction, run_id: str, step: int, place: str) -> BatchRow | None:
    query = sa.select(batches).where(
        batches.c.run_id == run_id, batches.c.step == step, batches.c.place == place
    )
    return BatchRow.first(tx.execute(query))


def batches_named(tx: Transaction, run_id: str, keys: Collection[str]) -> dict[str, BatchRow]:
    query = sa.select(batches).where(batches.c.run_id == run_id, batches.c.key.in_(list(keys)))
    return {row.key: row for row in BatchRow.read(tx.execute(query))} if keys else {}


def tallies(tx: Transaction, run_id: str) -> list[tuple[BatchRow, int]]:
    """Each `status` and `counts` that the run's batches have, and how many have it.

    Ten thousand calls of `ctx.run` come to a handful of rows.
    """
    alike = (batches.c.status, batches.c.counts)
    query = sa.select(*alike, sa.func.count().label("times")).where(batches.c.run_id == run_id)
    found = BatchRow.read(tx.execute(query.group_by(*alike)))
    return [(row, vars(row).pop("times")) for row in found]


def batches_like(
    tx: Transaction,
    run_id: str,
    models: Collection[BatchRow],
    beyond: BatchRow | None,
    limit: int,
    *,
    backwards: bool,
) -> list[BatchRow]:
    """The next batches that have the `status` and `counts` of one of the `models`."""
    alike = sa.tuple_(batches.c.status, batches.c.counts).in_(
        [(m.status, m.counts) for m in models]
    )
    order: list[sa.ColumnElement[Any]] = [batches.c.made_at, batches.c.key]
    query = sa.select(batches).where(batches.c.run_id == run_id, alike)
    if beyond is not None:
        own, bound = sa.tuple_(*order), (beyond.made_at, beyond.key)
        query = query.where(own < bound if backwards else own > bound)
    order = [column.desc() for column in order] if backwards else order
    return BatchRow.read(tx.execute(query.order_by(*order).limit(limit)))


def item_numbers(
    tx: Transaction, batch: str, status: str, beyond: int | None, limit: int, *, backwards: bool
) -> list[int]:
    """The next items that have one stored status. The index alone answers this."""
    number = items.c.number
    query = sa.select(number).where(items.c.batch == batch, items.c.status == status)
    if beyond is not None:
        query = query.where(number < beyond if backwards else number > beyond)
    query = query.order_by(number.desc() if backwards else number)
    return list(tx.execute(query.limit(limit)).scalars())


def items_at(tx: Transaction, places: Collection[tuple[str, int]]) -> list[ItemRow]:
    """The items with these batches and numbers."""
    each = [(items.c.batch == batch) & (items.c.number == number) for batch, number in places]
    return ItemRow.read(tx.execute(sa.select(items).where(sa.or_(*each)))) if each else []


def runs_named(tx: Transaction, run_ids: Collection[str]) -> dict[str, RunRow]:
    query = sa.select(*trees.WITHOUT_STATE).where(runs.c.id.in_(list(run_ids)))
    return {row.id: row for row in RunRow.read(tx.execute(query))} if run_ids else {}


def steps_named(tx: Transaction, run_id: str, numbers: Collection[int]) -> list[StepRow]:
    query = sa.select(steps).where(steps.c.run_id == run_id, steps.c.number.in_(list(numbers)))
    return StepRow.read(tx.execute(query)) if numbers else []


def oldest_requests_below(tx: Transaction, run: RunRow, limit: int) -> list[RequestRow]:
    """The open requests of the run's descendants.

    It goes up from the requests and not down from the run, since few of many children ask.
    """
    asked, above = requests.alias(), runs.alias()
    root_id = sa.select(above.c.root_id).where(above.c.id == asked.c.run_id).scalar_subquery()
    askers = sa.select(asked.c.run_id).where(
        asked.c.status == sa.literal_column("'open'"), root_id == (run.root_id or run.id)
    )
    if run.root_id is not None:
        start = sa.select(runs.c.id, runs.c.parent_id).where(runs.c.id.in_(askers))
        line = start.cte(recursive=True, nesting=True)
        line = line.union_all(
            sa.select(line.c.id, above.c.parent_id).where(above.c.id == line.c.parent_id)
        )
        askers = sa.select(line.c.id).where(line.c.parent_id == run.id)
    query = sa.select(requests).join(events, OPENING).where(IS_OPEN, requests.c.run_id.in_(askers))
    order = (events.c.time, requests.c.run_id, requests.c.opened)
    return RequestRow.read(tx.execute(query.order_by(*order).limit(limit)))
