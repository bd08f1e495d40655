"""What the journal forgets when an attempt fails, so that the next one can go another way."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.children import CHILD_FAILED
from orchestrator.core.errors import StepError, causes
from orchestrator.store import calls
from orchestrator.store.tables import CallRow, StepRow
from orchestrator.store.transaction import Transaction


@dataclass(frozen=True)
class FailedAttempt:
    """How far the step's function had come when it raised."""

    last_failures: Collection[str] = ()
    """The places of the calls that had raised into it since its last success."""
    turns: tuple[int, int] | None = None
    """The last turns that it was handed before its error arose, and before it ended."""


def forget(tx: Transaction, step: StepRow, raised: BaseException, attempt: FailedAttempt) -> bool:
    """Forget the failed calls behind the error, and the cancels that followed from it.

    The calls that followed keep their outcomes, but the next attempt need not make them. Returns
    whether a child's failure is among the forgotten.
    """
    direct = _places_of(raised, with_handled=False)
    handled = {*attempt.last_failures, *_places_of(raised, with_handled=True)} - direct
    if not (direct or handled or attempt.turns):
        return False
    journal = calls.of_step(tx, step)
    failures = [row for row in journal if row.failed and row.outcome is not None]
    behind = [
        row
        for row in failures
        if row.place in direct or (row.place in handled and not _must_stand(row, journal))
    ]
    turns = [*(row.turn for row in behind if row.turn), *(attempt.turns or ())]
    following = range(min(turns), max(turns) + 1) if turns else range(0)
    uncancelled = {row.place for row in journal if _is_among(row.cancelled_after, following)}
    # A failure that a cancel hid was never seen, so nothing rests on it.
    forgotten = {row.place for row in behind} | uncancelled & {row.place for row in failures}
    unwound = forgotten | uncancelled
    standing = _handled_inside(journal, forgotten)
    has_child = False
    for row in journal:
        around = calls.places_around(row.place)
        changes: dict[str, Any] = {}
        if not forgotten.isdisjoint(around) or _is_among(row.made_after, following):
            changes["exempt"] = True
        if not forgotten.isdisjoint(around) and row.failed and row.place not in standing:
            changes |= {"outcome": None, "turn": None}
            has_child |= row.kind == calls.CHILDREN and row.outcome is not None and row.epoch > 0
        if not unwound.isdisjoint(around):
            changes["cancelled_after"] = None
        if any(getattr(row, name) != value for name, value in changes.items()):
            calls.update(tx, step, row.place, row.epoch, **changes)
    return has_child


def _handled_inside(journal: list[CallRow], forgotten: Collection[str]) -> set[str]:
    """The children whose failure a tool has handled, before it failed for another reason."""
    passed_on = {row.place for row in journal if row.failed and _is_a_childs_failure(row)}
    return {
        row.place
        for row in journal
        if row.kind == calls.CHILDREN and row.failed and row.place not in forgotten
        if row.parent not in passed_on and _must_stand(row, journal)
    }


def _is_a_childs_failure(row: CallRow) -> bool:
    error: dict[str, Any] = jsontext.decode(row.outcome or "{}").get("error", {})
    return error.get("code") == CHILD_FAILED


def _is_among(turn: int | None, turns: range) -> bool:
    return turn is not None and turn in turns


def _places_of(raised: BaseException, *, with_handled: bool) -> set[str]:
    errors = causes(raised, with_handled=with_handled)
    return {error.place for error in errors if isinstance(error, StepError) and error.place}


def _must_stand(failure: CallRow, journal: list[CallRow]) -> bool:
    """Whether a failure that the function caught must happen again in the next attempt.

    Else it would wait out a timeout anew, or pay by card after it had fallen back to the bank.
    """
    # A child is tried again only if nothing at all has been done about its failure.
    effects = journal if failure.kind == calls.CHILDREN else filter(calls.is_binding, journal)
    with_effect = {place for row in effects for place in calls.places_around(row.place)}
    return failure.kind == "signal" or any(
        row.parent == failure.parent and (row.made_after or 0) >= (failure.turn or 0)
        for row in journal
        if row.place in with_effect
    )
