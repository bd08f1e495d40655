"""A run's children: how many have each status, a page of them, and its items for an export."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

from orchestrator.core import jsontext
from orchestrator.core.definitions.model import Usage
from orchestrator.core.events import Failure, RunStarted, decode_payload
from orchestrator.core.result import ENDED, STATUSES, ChildResult, Status
from orchestrator.store import batches, calls, runs
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import BatchRow, ItemRow

FAILED_FIRST: tuple[Status, ...] = (
    *("failed", "paused", "waiting", "running"),
    *("cancelled", "completed", "pending"),
)


@dataclass(frozen=True)
class ItemView:
    batch: str
    index: int
    team: str
    run_id: str | None
    """None until it starts. In a fork, an item that was copied names its source's child."""
    task: str | None
    inputs: dict[str, Any]
    status: Status
    output: Any = None
    error: Failure | None = None
    usage: Usage | None = None
    """These three are there once it has ended."""


def counts(tx: Transaction, run: RunRow) -> dict[Status, int]:
    """This reads a row for each call that has children, and none for a child."""
    found = Counter[Status]()
    for batch in _batches(tx, run):
        for stored, count in batches.counts_of(batch).items():
            found[shown_status(run, batch, stored)] += count
    return {status: found[status] for status in STATUSES if found[status]}


def page(
    tx: Transaction,
    run: RunRow,
    *,
    offset: int = 0,
    limit: int,
    statuses: Collection[Status] = FAILED_FIRST,
) -> list[ItemView]:
    """Some of the items, grouped by status in the order of `statuses`.

    It takes an offset, for pages with numbers. The console's pages, in `child_pages.py`, start
    at a row instead, since they are read again every second while statuses change.
    """
    found: list[ItemView] = []
    every = _batches(tx, run)
    for status, batch in ((status, batch) for status in statuses for batch in every):
        stored = stored_as(run, batch, status)
        count = sum(batches.counts_of(batch)[each] for each in stored)
        if offset < count and len(found) < limit:
            rows = batches.page(tx, batch.key, limit - len(found), statuses=stored, skip=offset)
            found += [item_view(run, batch, row) for row in rows]
        offset = max(offset - count, 0)
    return found


def in_order(
    tx: Transaction, run: RunRow, limit: int, after: ItemView | None = None
) -> list[ItemView]:
    """The next items in the order in which they were given."""
    found: list[ItemView] = []
    every = _batches(tx, run)
    first = [batch.key for batch in every].index(after.batch) if after else 0
    for batch in every[first:]:
        if len(found) < limit:
            last = after.index if after and after.batch == batch.key else -1
            rows = batches.page(tx, batch.key, limit - len(found), after=last)
            found += [item_view(run, batch, row) for row in rows]
    return found


def as_they_stand(tx: Transaction, items: list[ItemView]) -> list[ItemView]:
    """Add the usage so far, and any error, of the children whose end the parent hasn't noted."""
    ids = [item.run_id for item in items if item.run_id and item.usage is None]
    rows = runs.find_all(tx, ids) if ids else {}
    used = calls.usage_by_run(tx, rows.values()) if rows else {}

    def current(item: ItemView, row: RunRow) -> ItemView:
        error = Failure(**jsontext.decode(row.error)) if row.error else None
        return replace(item, usage=used.get(row.id, Usage()), error=error)

    return [current(item, rows[item.run_id]) if item.run_id in rows else item for item in items]


def outputs(tx: Transaction, run: RunRow) -> Iterator[Any]:
    for batch in _batches(tx, run):
        yield from (jsontext.decode(result)["output"] for result in batches.results(tx, batch.key))


def _batches(tx: Transaction, run: RunRow) -> list[BatchRow]:
    return batches.of_run(tx, run.id) if run.has_children else []


def shown_status(run: RunRow, batch: BatchRow, stored: str) -> Status:
    """An item's status, with the orders that its child may not have carried out yet."""
    if stored in ENDED:
        return stored
    if batch.status == "dropped" or run.status in ("cancelled", "completed"):
        return "cancelled"
    if stored != "pending" and run.status == "paused" and not (run.is_paused_below or run.error):
        return "paused"
    return "running" if stored == "sleeping" else cast(Status, stored)


def stored_as(run: RunRow, batch: BatchRow, status: Status) -> list[str]:
    """The stored statuses of those items of the batch that are shown with this one."""
    return [each for each in +batches.counts_of(batch) if shown_status(run, batch, each) == status]


def item_view(run: RunRow, batch: BatchRow, item: ItemRow) -> ItemView:
    start: RunStarted = decode_payload(RunStarted.type, item.start)
    result = item.result and ChildResult.model_validate(jsontext.decode(item.result))
    ended = {name: getattr(result, name) for name in ("output", "error", "usage")} if result else {}
    status = shown_status(run, batch, item.status)
    return ItemView(
        batch.key, item.number, batch.team, item.child_id, start.task, start.inputs, status, **ended
    )
