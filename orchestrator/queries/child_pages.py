"""A page of a run's children, failed ones first. Its cost is the same at any width."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from orchestrator.core import jsontext
from orchestrator.core.errors import UsageError
from orchestrator.core.events import Failure
from orchestrator.core.result import Status
from orchestrator.engine.run.locked_run import work_of
from orchestrator.queries.children import FAILED_FIRST, ItemView, item_view, shown_status, stored_as
from orchestrator.store import batches, tree_windows
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import BatchRow

ROWS = 25


class Position(NamedTuple):
    """Where an item stood in the list, by the status that it had then."""

    status: Status
    batch: str
    number: int


@dataclass(frozen=True)
class Selection:
    status: Status | None = None
    call: tuple[int, str] | None = None
    """The step and place of the one call whose children are wanted."""
    after: Position | None = None
    before: Position | None = None
    held: Sequence[Position] = ()
    """The rows that the reader has. They keep their places, whatever has become of them."""


@dataclass(frozen=True)
class ChildRow:
    position: Position
    item: ItemView
    step: int | None
    place: str | None
    task: str | None
    """These three say which call it is from, and which task of a crew made that call."""
    run_id: str | None
    """None if it hasn't started, or if a fork copied its result from a run that is gone."""
    is_copied: bool
    error: Failure | None


@dataclass(frozen=True)
class ChildPage:
    counts: dict[Status, int]
    """Every status, in the list's order."""
    has_many_calls: bool
    rows: list[ChildRow]
    earlier: Position | None
    later: Position | None
    """These are the `before` and the `after` of the pages beside this one, if there are any."""
    is_out_of_order: bool
    """Whether a fresh page would have other rows than those held, or in another order."""

    @property
    def total(self) -> int:
        return sum(self.counts.values())


def page(tx: Transaction, run: RunRow, wanted: Selection) -> ChildPage:
    listing = _Listing(tx, run, wanted)
    if wanted.before:
        fresh = listing.beyond(wanted.before, ROWS, backwards=True)[::-1]
    if not wanted.before or len(fresh) < ROWS:
        fresh = listing.beyond(None if wanted.before else wanted.after, ROWS)
    held = {position[1:] for position in wanted.held}
    shown = [*wanted.held, *(each for each in fresh if each[1:] not in held)][:ROWS]
    is_out_of_order = [each[1:] for each in shown] != [each[1:] for each in fresh]
    shown = shown if is_out_of_order else fresh
    first, last = (shown[0], shown[-1]) if shown else (None, None)
    is_a_later_page = bool(wanted.after or wanted.before)
    return ChildPage(
        counts=listing.counts,
        has_many_calls=sum(times for _, times in listing.tallies) > 1,
        rows=_rows(tx, run, shown),
        earlier=first if is_a_later_page and listing.beyond(first, 1, backwards=True) else None,
        later=last if len(shown) == ROWS and listing.beyond(last, 1) else None,
        is_out_of_order=is_out_of_order,
    )


def only_child(tx: Transaction, run: RunRow, call: tuple[int, str]) -> str | None:
    """The id of a call's child, if it has just one."""
    batch = _batch_of_call(tx, run, *call)
    if batches.counts_of(batch).total() != 1:
        return None
    return _rows(tx, run, [Position("pending", batch.key, 0)])[0].run_id


def _batch_of_call(tx: Transaction, run: RunRow, step: int, place: str) -> BatchRow:
    if batch := tree_windows.batch_of_call(tx, run.id, step, place):
        return batch
    raise UsageError("that call has started no children.", code="NOT_FOUND")


class _Listing:
    """The wanted items, in the order of their statuses, their calls and their numbers."""

    def __init__(self, tx: Transaction, run: RunRow, wanted: Selection) -> None:
        self._tx, self._run = tx, run
        self._statuses = (wanted.status,) if wanted.status else FAILED_FIRST
        self._only = _batch_of_call(tx, run, *wanted.call) if wanted.call else None
        self.tallies = [(self._only, 1)] if self._only else tree_windows.tallies(tx, run.id)
        found = Counter[Status]()
        for batch, times in self.tallies:
            for stored, count in batches.counts_of(batch).items():
                found[shown_status(run, batch, stored)] += count * times
        self.counts = {status: found[status] for status in FAILED_FIRST}

    def beyond(
        self, start: Position | None, limit: int, *, backwards: bool = False
    ) -> list[Position]:
        return list(islice(self._walk(start, limit, backwards), limit))

    def _walk(self, start: Position | None, limit: int, backwards: bool) -> Iterator[Position]:
        order = FAILED_FIRST[::-1] if backwards else FAILED_FIRST
        for status in order[order.index(start.status) if start else 0 :]:
            if status not in self._statuses or not self.counts[status]:
                continue
            bound = start if start and start.status == status else None
            for batch in self._batches(status, bound, limit, backwards):
                number = bound.number if bound and bound.batch == batch.key else None
                numbers = [
                    found
                    for stored in stored_as(self._run, batch, status)
                    for found in tree_windows.item_numbers(
                        self._tx, batch.key, stored, number, limit, backwards=backwards
                    )
                ]
                for found in sorted(numbers, reverse=backwards)[:limit]:
                    yield Position(status, batch.key, found)

    def _batches(
        self, status: Status, bound: Position | None, limit: int, backwards: bool
    ) -> Iterator[BatchRow]:
        """The batch of the `bound`, and those beyond it that have items of this status."""
        if self._only:
            yield self._only
            return
        tx, run_id, first = self._tx, self._run.id, None
        if bound:
            if not (
                first := tree_windows.batches_named(tx, run_id, [bound.batch]).get(bound.batch)
            ):
                raise UsageError("this run has no such page of children.", code="NOT_FOUND")
            yield first
        models = [batch for batch, _ in self.tallies if stored_as(self._run, batch, status)]
        yield from tree_windows.batches_like(tx, run_id, models, first, limit, backwards=backwards)


def _rows(tx: Transaction, run: RunRow, positions: Sequence[Position]) -> list[ChildRow]:
    calls = tree_windows.batches_named(tx, run.id, {each.batch for each in positions})
    found = tree_windows.items_at(tx, [each[1:] for each in positions if each.batch in calls])
    items = {(item.batch, item.number): item for item in found}
    children = tree_windows.runs_named(tx, [item.child_id for item in found if item.child_id])
    numbers = {batch.step for batch in calls.values() if batch.step}
    tasks = {s.number: work_of(s).task for s in tree_windows.steps_named(tx, run.id, numbers)}

    def row(position: Position) -> ChildRow:
        batch, stored = calls[position.batch], items[position[1:]]
        item, child = item_view(run, batch, stored), children.get(stored.child_id or "")
        cause = child.error if child and item.status == "paused" else None
        return ChildRow(
            position=position,
            item=item,
            step=batch.step,
            place=batch.place,
            task=tasks.get(batch.step or 0),
            run_id=child.id if child else None,
            is_copied=bool(stored.child_id) and not (child and child.parent_id == run.id),
            error=Failure.model_validate(jsontext.decode(cause)) if cause else item.error,
        )

    return [row(position) for position in positions if position[1:] in items]
