"""What the journal forgets when an attempt fails, so that the next one can go another way.

A failure that a `once` call or a child has followed, in any of the function's tasks, is kept unless
a person says otherwise (`second_tries.py`). Else a retry would pay by card after the function had
fallen back to the bank, or ship an order that it had refunded.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from math import inf
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.children import CHILD_FAILED
from orchestrator.core.errors import StepError, causes
from orchestrator.engine.step import second_tries
from orchestrator.engine.step.second_tries import Followed
from orchestrator.store import calls
from orchestrator.store.tables import CallRow, StepRow
from orchestrator.store.transaction import Transaction


@dataclass
class FailedAttempt:
    """How far the step's function had come when it raised."""

    last_failures: list[str] = field(default_factory=list)
    """The places of the calls that had raised into it since its last success."""
    turns: tuple[int, int] | None = None
    """The last turns that it was handed before its error arose, and before it ended."""
    handlers: set[tuple[str, int, str]] = field(default_factory=set)
    """Each call that it made while handling a failure, as task, turn and the failure's place."""
    first_seen_after: dict[str, int] = field(default_factory=dict)
    """The places of the calls that had ended before it looked at them, each with its turn then."""


@dataclass(frozen=True)
class Forgotten:
    has_child: bool = False
    """Whether a child's failure is behind the error."""
    kept: Sequence[Followed] = ()
    """The failures that the function raised, and that stay because of an effect."""
    reply: bool | None = None
    """Whether a person has allowed another try, if one was asked in this attempt."""


def forget(
    tx: Transaction, step: StepRow, raised: BaseException, attempt: FailedAttempt
) -> Forgotten:
    """Forget the failed calls behind the error, and the cancels that followed from it.

    The calls that followed keep their outcomes, but the next attempt need not make them.
    """
    direct = places_of(raised, with_handled=False)
    handled = {*attempt.last_failures, *places_of(raised, with_handled=True)} - direct
    if not (direct or handled or attempt.turns):
        return Forgotten()
    journal = _Journal(calls.of_step(tx, step))
    replies = second_tries.replies(journal.rows, step)
    behind, kept = [], []
    for failure in journal.failures:
        if failure.place not in direct:
            behind += [failure] if failure.place in handled and not journal.stands(failure) else []
        elif not replies.get(failure.place) and (followed := journal.followed(failure, attempt)):
            kept.append(followed)
        else:
            behind.append(failure)
    turns = [*(row.turn for row in behind if row.turn), *(attempt.turns or ())]
    following = range(min(turns), max(turns) + 1) if turns else range(0)
    uncancelled = {
        row.place
        for row in journal.rows
        if _is_among(row.cancelled_after, following) and not journal.is_cancel_acted_on(row)
    }
    # A failure that a cancel hid was never seen, so nothing rests on it.
    forgotten = {row.place for row in behind}
    forgotten |= uncancelled & {row.place for row in journal.failures}
    unwound, standing = forgotten | uncancelled, journal.standing_inside(forgotten)
    has_child = any(each.failure.kind == calls.CHILDREN for each in kept)
    for row in journal.rows:
        around = calls.places_around(row.place)
        changes: dict[str, Any] = {}
        if not forgotten.isdisjoint(around) or _is_among(row.made_after, following):
            changes["exempt"] = True
        if not forgotten.isdisjoint(around) and row.failed and standing.isdisjoint(around):
            changes |= {"outcome": None, "turn": None, "forgotten": row.outcome or row.forgotten}
            has_child |= row.kind == calls.CHILDREN and row.outcome is not None and row.epoch > 0
        if not unwound.isdisjoint(around) and not journal.is_cancel_acted_on(row):
            changes["cancelled_after"] = None
        if any(getattr(row, name) != value for name, value in changes.items()):
            calls.update(tx, step, row.place, row.epoch, **changes)
    return Forgotten(has_child, kept, all(replies.values()) if replies else None)


def places_of(raised: BaseException, *, with_handled: bool) -> set[str]:
    errors = causes(raised, with_handled=with_handled)
    return {error.place for error in errors if isinstance(error, StepError) and error.place}


class _Journal:
    """A step's rows, indexed by what each function did after a given turn."""

    def __init__(self, rows: list[CallRow]) -> None:
        self.rows = rows
        self.failures = [row for row in rows if row.failed and row.outcome is not None]
        binding = filter(calls.is_binding, rows)
        with_effect = {place for row in binding for place in calls.places_around(row.place)}
        self._effects: defaultdict[str | None, list[CallRow]] = defaultdict(list)
        """The calls of each function that have or hold an effect, newest first."""
        for row in sorted(rows, key=lambda row: row.made_after or 0, reverse=True):
            if row.place in with_effect:
                self._effects[row.parent].append(row)
        self._last_effect = _last_made(row for row in rows if row.place in with_effect)
        self._last_call = _last_made(rows)
        self._last_reply = _last_made(
            row for row in rows if row.kind == "model" and row.outcome and not row.failed
        )

    def followed(self, failure: CallRow, attempt: FailedAttempt) -> Followed | None:
        """What took effect once the function could know of the failure, if anything did."""
        seen_after = max(failure.turn or inf, attempt.first_seen_after.get(failure.place, 0))
        effects = self._effects[failure.parent]
        later = list(takewhile(lambda row: (row.made_after or 0) >= seen_after, effects))
        for row in later:
            if (row.task, row.made_after, failure.place) in attempt.handlers:
                return Followed(failure, row, is_handled=True)
        return Followed(failure, later[-1], is_handled=False) if later else None

    def is_cancel_acted_on(self, row: CallRow) -> bool:
        return bool(row.cancelled_after) and _is_since(row, row.cancelled_after, self._last_effect)

    def stands(self, failure: CallRow) -> bool:
        """Whether a failure that the function caught must happen again in the next attempt."""
        if failure.kind == "signal":  # else it would wait out the timeout anew
            return True
        # A child is tried again only if nothing at all has been done about its failure.
        done = self._last_call if failure.kind == calls.CHILDREN else self._last_effect
        return _is_since(failure, failure.turn, done)

    def standing_inside(self, forgotten: Collection[str]) -> set[str]:
        """The failures that a tool or an agent has acted on, before it failed itself."""
        passed_on = {row.place for row in self.failures if _is_a_childs_failure(row)}

        def is_acted_on(row: CallRow) -> bool:
            if row.kind == calls.CHILDREN and row.parent not in passed_on:
                return self.stands(row)
            done = (self._last_effect, self._last_reply)  # a reply that is kept may rest on it
            return bool(row.turn) and any(_is_since(row, row.turn, last) for last in done)

        return {
            row.place for row in self.failures if row.place not in forgotten if is_acted_on(row)
        }


def _last_made(rows: Iterable[CallRow]) -> dict[str | None, int]:
    """For each function, the turn after which it made the last of these calls."""
    last: dict[str | None, int] = {}
    for row in rows:
        last[row.parent] = max(last.get(row.parent, 0), row.made_after or 0)
    return last


def _is_since(row: CallRow, turn: int | None, last_made: dict[str | None, int]) -> bool:
    return last_made.get(row.parent, -1) >= (turn or 0)


def _is_a_childs_failure(row: CallRow) -> bool:
    error: dict[str, Any] = jsontext.decode(row.outcome or "{}").get("error", {})
    return error.get("code") == CHILD_FAILED


def _is_among(turn: int | None, turns: range) -> bool:
    return turn is not None and turn in turns
