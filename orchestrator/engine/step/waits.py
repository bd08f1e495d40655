"""The waits of a running step: opening them, seeing them end, and putting the step aside.

A wait is stored once, when it is reached. Its caller only takes a note, and the step's supervisor
makes the writes, in the order of the notes and many to a commit.
"""

import heapq
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.errors import WaitTimeout
from orchestrator.core.events import Fact
from orchestrator.core.requests import Question
from orchestrator.core.waits import SignalReceived, WaitEnded, WaitStarted
from orchestrator.engine.run import step_waits
from orchestrator.engine.run.locked_run import LockedRun, step_fields
from orchestrator.engine.step import child_calls
from orchestrator.engine.step.child_calls import ChildCall
from orchestrator.engine.step.entries import with_outcome
from orchestrator.store import batches, calls, requests, runs, signals
from orchestrator.store.tables import CallRow, StepRow
from orchestrator.store.transaction import Transaction

_SECONDS_TO_UNWIND = 0.25


@dataclass(eq=False, kw_only=True)
class Wait:
    place: str
    columns: dict[str, Any] | None
    """Those of its row, or None for a call in doubt, which has a row already."""
    on_open: Callable[[], None]
    on_end: Callable[[CallRow | None], None]
    """This gets the row with the outcome. A call in doubt that is to be made again has none."""
    question: Question | None = None
    deadline: Deadline | None = None
    due: Callable[[float], float] | None = None
    """Gives the time at which it ends by itself, from the time at which it is first opened."""
    children: ChildCall | None = None
    row: CallRow | None = None

    @property
    def signal(self) -> str | None:
        return self.row.name if self.row and self.row.kind == "signal" else None


def open_wait(
    run: LockedRun, step: StepRow, wait: Wait, asked: Collection[str], turns: Callable[[], int]
) -> CallRow:
    """Store the wait, unless it is stored. `asked` are the places that have an open request."""
    rows = calls.rows_at(run.tx, step, wait.place)
    if ended := with_outcome(rows):
        return ended
    if wait.children and wait.columns and (refusal := wait.children.refusal):
        return child_calls.store_refusal(run, step, wait.place, wait.columns, refusal, turns())
    row = rows[-1] if rows else None
    is_usable = row and row.finished_at is None and (row.epoch or row.due_at)  # as in a fork
    if wait.columns is not None and not is_usable:
        due_at = wait.due(run.tx.now) if wait.due else None
        row = calls.start(run.tx, step, wait.place, **wait.columns, due_at=due_at)
        if wait.question is None and wait.children is None:
            until = None if due_at is None else runs.moment(due_at)
            run.append(WaitStarted(**_about(step, row), until=until), step.scope)
    assert row is not None
    if wait.children:
        wait.children.open(run, step, is_new=not is_usable)
    if wait.question and wait.place not in asked and not is_over(row):
        step_waits.open_request(run, step, wait.place, wait.question, wait.deadline)
    return row


def are_progress(run: LockedRun, step: StepRow) -> bool:
    """Whether this attempt's waits earn fresh retries, and don't just replace the last attempt's.

    Else a back-off such as `ctx.sleep(2 ** ctx.attempt)` would be retried for ever.
    """
    found = [row for row in calls.of_step(run.tx, step) if row.kind in calls.TIMED_WAITS]
    given_up = sum(row.attempt == step.attempt - 1 and bool(row.exempt) for row in found)
    return not given_up or sum(row.attempt == step.attempt for row in found) > given_up


def is_over(row: CallRow) -> bool:
    is_settled_for_a_retry = row.kind == "tool" and not row.in_doubt
    return row.outcome is not None or is_settled_for_a_retry


def end_waits(
    run: LockedRun, step: StepRow, rows: Sequence[CallRow], turns: Callable[[], int], until: float
) -> None:
    """End those of these waits for a time, a signal or children that were over by `until`.

    They end oldest first. A signal is taken in the commit that gives it its turn.
    """
    tx, receivers = run.tx, defaultdict(list)
    rows = [row for row in rows if row.kind in calls.TIMED_WAITS and row.outcome is None]
    for row in rows:
        receivers[row.name if row.kind == "signal" else None].append(row)
    endings = [
        (child_calls.ended_at(run, step, row) if row.kind == calls.CHILDREN else row.due_at, 0, row)
        for row in receivers.pop(None, [])
    ]
    for name, waiting in receivers.items():
        inbox = signals.oldest_untaken(tx, step.run_id, name or "", len(waiting))[::-1]
        for row in waiting:
            sent_at = run.event(inbox[-1]).time.timestamp() if inbox else math.inf
            is_in_time = inbox and sent_at <= (row.due_at or math.inf)
            endings.append((sent_at, inbox.pop(), row) if is_in_time else (row.due_at, 0, row))
    over = (ending for ending in endings if ending[0] is not None and ending[0] <= until)
    for _, number, row in sorted(over, key=lambda ending: ending[:2]):
        run.note_progress()
        record: dict[str, Any] = {"value": None}
        fact: Fact = WaitEnded(**_about(step, row), how="received" if number else "due")
        if row.kind == calls.CHILDREN:
            record, fact = child_calls.end(run, step, row)
        elif number:
            signal = run.event(number).data
            assert isinstance(signal, SignalReceived)
            record = {"value": signal.data}
            signals.take(tx, step, number, row.place)
        elif row.kind == "signal":
            message = f"the signal {calls.unescaped(row.name)!r} did not come in time."
            record = {"error": {"message": message, "code": WaitTimeout.code, "retry": False}}
        ended = {"outcome": jsontext.encode(record), "failed": "error" in record, "turn": turns()}
        ended |= {"finished_at": tx.now, "finished_after": run.row.last_event}
        calls.update(tx, step, row.place, row.epoch, **ended)
        vars(row).update(ended)
        run.append(fact, step.scope)


def cancel_wait(run: LockedRun, step: StepRow, row: CallRow) -> None:
    """Log that a sleep or a wait for a signal is given up. A signal that it took is put back."""
    if row.kind == calls.CHILDREN:
        # Its children are cancelled once the function goes on, or at this time. If it is about to
        # fail and be retried, they are not disturbed.
        run.wake_at(run.tx.now + _SECONDS_TO_UNWIND)
        return
    if row.kind == "signal" and row.outcome is not None and not row.failed:
        signals.put_back(run.tx, step, row.place)
        unended = dict.fromkeys(("outcome", "turn", "finished_at", "finished_after"))
        calls.update(run.tx, step, row.place, row.epoch, **unended)
    elif row.outcome is not None:
        return
    run.append(WaitEnded(**_about(step, row), how="cancelled"), step.scope)


def _about(step: StepRow, row: CallRow) -> dict[str, Any]:
    signal = calls.unescaped(row.name) if row.kind == "signal" else None
    return step_fields(step) | {"place": row.place, "signal": signal}


@dataclass
class OpenWaits:
    """The waits that a claim has opened and has not seen end, indexed by what can end them."""

    by_place: dict[str, Wait] = field(default_factory=dict)
    asked: dict[str, Wait] = field(default_factory=dict)
    receivers: dict[str, dict[str, Wait]] = field(default_factory=dict)
    for_children: dict[str, Wait] = field(default_factory=dict)
    _timers: list[tuple[float, int, Wait]] = field(default_factory=list)
    _ties: "itertools.count[int]" = field(default_factory=itertools.count)
    _clock_offset: float = 0

    def add(self, wait: Wait) -> None:
        assert wait.row is not None
        self.by_place[wait.place] = wait
        if wait.question:
            self.asked[wait.place] = wait
        if wait.children:
            self.for_children[wait.place] = wait
        if wait.signal is not None:
            self.receivers.setdefault(wait.signal, {})[wait.place] = wait
        if wait.row.due_at is not None:
            heapq.heappush(self._timers, (wait.row.due_at, next(self._ties), wait))

    def remove(self, place: str) -> None:
        if (wait := self.by_place.pop(place, None)) is None:
            return
        self.asked.pop(place, None)
        self.for_children.pop(place, None)
        if wait.signal is not None:
            del self.receivers[wait.signal][place]
            if not self.receivers[wait.signal]:
                del self.receivers[wait.signal]

    def set_clock(self, now: float) -> None:
        """Take note of the database's time."""
        self._clock_offset = now - time.monotonic()

    @property
    def next_timer(self) -> Wait | None:
        while self._timers and self._timers[0][2].place not in self.by_place:
            heapq.heappop(self._timers)
        return self._timers[0][2] if self._timers else None

    @property
    def next_due(self) -> float | None:
        return self._timers[0][0] if self.next_timer else None

    def seconds_until_due(self) -> float:
        return (self.next_due or math.inf) - time.monotonic() - self._clock_offset

    def perhaps_over(self, tx: Transaction, step: StepRow) -> list[Wait]:
        """The waits that a reply, a signal, a child or the time may have ended."""
        found: list[Iterable[Wait]] = []
        if self.asked:
            still_open = requests.of_run(tx, step.run_id, "open")
            places = {request.place for request in still_open if request.step == step.number}
            found.append(wait for wait in self.asked.values() if wait.place not in places)
        if self.for_children:
            at_work = batches.open_places(tx, step)
            found.append(wait for wait in self.for_children.values() if wait.place not in at_work)
        names = signals.untaken_names(tx, step.run_id) if self.receivers else set()
        found += [self.receivers[name].values() for name in self.receivers if name in names]
        if (self.next_due or math.inf) <= tx.now:
            timers = sorted(timer for timer in self._timers if timer[0] <= tx.now)
            found.append(wait for _, _, wait in timers if wait.place in self.by_place)
        return list(dict.fromkeys(itertools.chain(*found)))
