"""A step's journal, as one claim has it: its turns, its frames and its open waits.

`places.py` is its face to the code in the step. Cancels and waits are only noted where they arise,
since that may be on the event loop. The notes are stored by the step's supervisor, or before the
next call starts.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from orchestrator.core.events import Failure, RunAmended
from orchestrator.core.step import Park
from orchestrator.engine.run import step_waits
from orchestrator.engine.run.coordinator import advance
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.step import entries, waits
from orchestrator.engine.step.claim import Claim
from orchestrator.engine.step.frame_set import FrameSet
from orchestrator.engine.step.frames import LiveCall
from orchestrator.engine.step.known_calls import KnownCalls
from orchestrator.engine.step.scheduler import Patience
from orchestrator.engine.step.waits import OpenWaits, Wait
from orchestrator.store import calls, steps
from orchestrator.store.tables import CallRow, StepRow
from orchestrator.store.transaction import Transaction

MAX_CALLS = 100_000
LONGEST_PLAIN_AWAIT = 300.0
LONGEST_SLEEP_IN_A_WORKER = 1.0
"""A shorter sleep would cost more to put aside and replay than to sit out."""
FIRST_WAKE_UP_AFTER_A_GUESS = 10.0
_SECONDS_TO_ACT_ON_A_REPLY = 5.0
_POLL_SECONDS, _DAY = 0.25, 86400.0


@dataclass
class _Notes:
    """What is yet to be stored."""

    reached: list[LiveCall] = field(default_factory=list)
    answers: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    """The places and columns of calls that were answered on the spot."""
    opened: dict[str, Wait] = field(default_factory=dict)
    cancels: dict[str, int | None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def followed_by(self, later: "_Notes") -> "_Notes":
        return _Notes(
            self.reached + later.reached,
            self.answers + later.answers,
            self.opened | later.opened,
            self.cancels | later.cancels,
        )


class StepJournal:
    def __init__(self, claim: Claim) -> None:
        self.claim, self.known = claim, KnownCalls(claim.journal)
        self.has_given_up_children = any(
            row.kind == calls.CHILDREN and row.cancelled_after is not None for row in claim.journal
        )
        """If so, they are cancelled before any other call starts."""
        self._last_turn = self.known.last_turn
        self._notes, self._waits = _Notes(), OpenWaits()
        self._began = self._polled_at = time.monotonic()
        self._replies = self.known.replies_to_act_on()
        """Waits that ended after one of these replies stay open until it has been acted on."""
        self._replies_until = math.inf
        slower = 2 ** min(claim.row.guesses or 0, 6)  # the last guess may have cut work off
        patience = Patience(
            stall=self._stall_seconds(),
            plain=LONGEST_PLAIN_AWAIT * slower,
            locked=Patience.locked * slower,
        )
        is_amended = bool(claim.journal) and any(
            isinstance(event.data, RunAmended) for event in claim.log.after(claim.row.made_at)
        )
        self.frames = FrameSet(self, patience, claim.stir, is_amended=is_amended)

    def tick(self) -> bool:
        """Let time take its effect. Returns whether any frame needs another tick."""
        self.frames.patience = replace(self.frames.patience, stall=self._stall_seconds())
        return self.frames.tick()

    def _stall_seconds(self) -> float:
        """A part of the time that is left, so that several stalls can't use it up."""
        return min(LONGEST_PLAIN_AWAIT, (self.claim.ends_at - time.monotonic()) / 2)

    def next_turn(self) -> int:
        """Hold `claim.writing` from here until the scheduler has been told, to keep the order."""
        self._last_turn += 1
        return self._last_turn

    # Notes, which are taken under the frames' lock

    def count(self, call: LiveCall) -> None:
        self.known.count += 1
        if self.known.count > MAX_CALLS:
            message = (
                f"one step has made {MAX_CALLS:,} calls, which is the limit. Do more in each call, "
                "or split the work among several runs."
            )
            self.frames.halt(Park(cause=Failure(code="JOURNAL_FULL", message=message)))

    def reach(self, call: LiveCall | None) -> None:
        """Have a call stored as reached, with its twins and the calls around it, if it isn't."""
        with self.frames.lock:
            while call is not None:
                self.reach_twins(call)
                if not (call.has_row or call.stored):
                    call.has_row = True
                    self._notes.reached.append(call)
                call = call.frame.enclosing

    def reach_twins(self, call: LiveCall) -> None:
        with self.frames.lock:
            twin, call.twin = call.twin, None
            while isinstance(twin, LiveCall):
                if not twin.has_row:
                    twin.has_row = True
                    self._notes.reached.append(twin)
                    if twin.cancelled_after is not None:  # it was held, and had no place then
                        self._notes.cancels[twin.place] = twin.cancelled_after
                twin.twin, twin = None, twin.twin

    def answer(self, place: str, columns: dict[str, Any]) -> None:
        self.known.settled[place] = CallRow.of(calls.BLANK | columns)
        self._notes.answers.append((place, columns))

    def open(self, wait: Wait, call: LiveCall) -> None:
        """Open a wait that is this call, or that holds it up."""
        if self.frames.halted:
            wait.on_open()
            return
        call.has_row |= wait.place == call.place
        self.reach(call)
        self._notes.opened[wait.place] = wait
        self.claim.stir()

    def cancel(self, call: LiveCall) -> bool:
        """Returns whether an earlier claim has left a wait open inside it, which goes too."""
        if self.claim.interrupted.done():  # then the function was cancelled, and has chosen nothing
            return False
        self.reach(call)
        inside, after = self.known.take_waits_inside(call.place), call.cancelled_after or 0
        for place in (call.place, *(row.place for row in inside if row.kind in calls.TIMED_WAITS)):
            if self.known.cancels.get(place) != after:
                self._notes.cancels[place] = self.known.cancels[place] = after
                self.claim.stir()
        return bool(inside)

    def revive(self, call: LiveCall) -> None:
        self._notes.cancels[call.place] = None
        self.known.cancels.pop(call.place, None)

    def may_put_aside(self) -> bool:
        if self._replies or self._notes:
            self._replies, self._polled_at = {}, 0
            self.claim.stir()
            return False
        timer = self._waits.next_timer
        # The limit keeps a loop of short sleeps from using up the step's time.
        is_young = time.monotonic() - self._began < min(30, self.claim.row.timeout / 10)
        is_soon = self._waits.seconds_until_due() <= LONGEST_SLEEP_IN_A_WORKER
        return not (timer and timer.signal is None and is_soon and is_young)

    def note_reply_read(self, place: str) -> None:
        if place in self._replies:
            self._replies_until = time.monotonic() + _SECONDS_TO_ACT_ON_A_REPLY

    # Writes

    def catch_up(self) -> None:
        """End the waits that have come to an end while the step was away, before it replays."""
        timed = (row.place for row in self.known.open_waits if row.kind in calls.TIMED_WAITS)
        places = sorted(timed, key=entries.order_of)

        def end(run: LockedRun) -> list[CallRow]:
            step = self.claim.fenced_step(run)
            rows = [calls.rows_at(run.tx, step, place)[-1] for place in places]
            waits.end_waits(run, step, rows, self.next_turn, self._horizon(run))
            return rows

        if places:
            self.known.settled |= {row.place: row for row in self.claim.write(end) if row.outcome}

    def flush(self, perhaps_over: Sequence[Wait] = ()) -> None:
        """Store the notes, and end any of these waits, or of the new ones, that are over."""
        with self.claim.writing:
            with self.frames.lock:
                notes, self._notes = self._notes, _Notes()
                # An older wait for the same signal comes first.
                names = {wait.columns["name"] for wait in notes.opened.values() if wait.columns}
                older = [w for name in names for w in self._waits.receivers.get(name, {}).values()]
                withdrawn = self._withdrawn_by(notes.cancels)
                looked_at = [
                    wait
                    for wait in dict.fromkeys((*older, *perhaps_over, *notes.opened.values()))
                    if not withdrawn(wait.place)
                ]
            if not (notes or looked_at):
                return
            for wait in notes.opened.values():
                if wait.children and not withdrawn(wait.place):
                    wait.children.prepare()
            try:
                rows = self.claim.write(partial(self._store, notes, looked_at, withdrawn))
            except BaseException:
                self._give_back(notes)
                raise
            with self.frames.lock:
                if self.frames.ending is not None:  # they stay open, so the step is seen to be due
                    looked_at = []
                for place in filter(withdrawn, list(self._waits.by_place) if notes.cancels else ()):
                    self._waits.remove(place)
                self._tell(looked_at, rows)

    def _give_back(self, notes: _Notes) -> None:
        """Leave them to the supervisor. They may be other calls', which would wait for ever."""
        with self.frames.lock:
            self._notes = notes.followed_by(self._notes)
            self.claim.stir()

    def _store(
        self,
        notes: _Notes,
        looked_at: Sequence[Wait],
        withdrawn: Callable[[str], bool],
        run: LockedRun,
    ) -> dict[str, CallRow]:
        tx, step = run.tx, self.claim.fenced_step(run)
        self._waits.set_clock(tx.now)
        if self.claim.host.draining or not run.admits(step):
            self.frames.halt(Park(delay=0))
        for call in notes.reached:
            if not calls.rows_at(tx, step, call.place):
                calls.start(tx, step, call.place, **call.columns(), epoch=0)
        for place, columns in notes.answers:
            if not calls.rows_at(tx, step, place):
                ended = {"finished_at": tx.now, "finished_after": run.row.last_event}
                calls.start(tx, step, place, **columns, **ended)
        asked = step_waits.asked_places(run, step) if notes.opened else set()
        rows = {
            wait.place: waits.open_wait(run, step, wait, asked, self.next_turn)
            for wait in notes.opened.values()
            if not ((wait.question or wait.children) and withdrawn(wait.place))
        }
        for wait in notes.opened.values():
            if wait.children and wait.columns and not calls.rows_at(tx, step, wait.place):
                calls.start(tx, step, wait.place, **wait.columns, epoch=0)  # to hold its cancel
        for place, after in notes.cancels.items():
            self._store_cancel(run, step, place, after)
        if notes.cancels:
            step_waits.withdraw(run, step, withdrawn)
        for wait in looked_at:
            if wait.place not in rows:
                found = calls.rows_at(tx, step, wait.place)
                rows[wait.place] = entries.with_outcome(found) or found[-1]
        still_wanted = [rows[wait.place] for wait in looked_at]
        waits.end_waits(run, step, still_wanted, self.next_turn, self._horizon(run))
        # The flows keep count of requests, a deadline is set, and children are started.
        has_children = any(wait.children for wait in notes.opened.values())
        if has_children or any(event.type.startswith("request:") for event in run.appended):
            advance(self.claim.host.engine, run)
        return rows

    def _store_cancel(self, run: LockedRun, step: StepRow, place: str, after: int | None) -> None:
        found = calls.rows_at(run.tx, step, place)
        if all(row.cancelled_after == after for row in found):
            return
        calls.update_all(run.tx, step, place, cancelled_after=after)
        was_open = found[-1].cancelled_after is None
        self.has_given_up_children |= found[-1].kind == calls.CHILDREN
        if found[-1].kind in calls.TIMED_WAITS and after is not None and was_open:
            waits.cancel_wait(run, step, found[-1])

    def _withdrawn_by(self, cancels: dict[str, int | None]) -> Callable[[str], bool]:
        """Tells whether a place is that of a cancelled call, or lies inside one."""
        places = {place for place, after in cancels.items() if after is not None}
        return lambda place: not places.isdisjoint(calls.places_around(place))

    def _tell(self, looked_at: Sequence[Wait], rows: dict[str, CallRow]) -> None:
        """Tell the scheduler of the waits that have ended, in their turns, and then of new ones."""
        opened = [wait for wait in looked_at if wait.row is None]
        for wait in looked_at:
            wait.row = rows[wait.place]
        over = [wait for wait in looked_at if waits.is_over(rows[wait.place])]
        for wait in sorted(over, key=lambda wait: rows[wait.place].turn or 0):
            self._waits.remove(wait.place)
            if (row := rows[wait.place]).outcome is not None:
                self.known.settled[row.place] = row
            wait.on_end(row if row.outcome is not None else None)
        still_open = [wait for wait in opened if not waits.is_over(rows[wait.place])]
        for wait in still_open:
            self._waits.add(wait)
        for wait in still_open:
            wait.on_open()
        if still_open:  # another thread may have stored them
            self.claim.stir()

    def _horizon(self, run: LockedRun) -> float:
        if time.monotonic() > self._replies_until:
            self._replies = {}
        return min((run.tx.now, *self._replies.values()))

    # The supervisor's part

    def serve(self) -> float:
        """Store the notes and look for ended waits. Returns the seconds to the next look."""
        if not (self._notes or self._waits.by_place):
            return math.inf

        def look(tx: Transaction) -> list[Wait]:
            self._waits.set_clock(tx.now)
            return self._waits.perhaps_over(tx, self.claim.row)

        with self.claim.writing:
            is_time = self._waits.by_place and self._seconds_to_next_look() <= 0
            self._polled_at = time.monotonic() if is_time else self._polled_at
            self.flush(self.claim.read(look) if is_time else ())
        return max(self._seconds_to_next_look(), 0.005) if self._waits.by_place else math.inf

    def _seconds_to_next_look(self) -> float:
        with self.frames.lock:
            until_due = math.inf if self._replies else self._waits.seconds_until_due()
        return min(until_due, self._polled_at + _POLL_SECONDS - time.monotonic())

    def put_aside(self, is_guess: bool, run: LockedRun, step: StepRow) -> None:
        """End the claim until a wait ends, or make the step ready if one has ended unseen."""
        open_waits = self._waits
        rows = [calls.rows_at(run.tx, step, place) for place in open_waits.by_place]
        has_ended = any(waits.is_over(entries.with_outcome(some) or some[-1]) for some in rows)
        is_new = any(len(some) == 1 for some in rows)
        retries = 0 if step.retries and is_new and waits.are_progress(run, step) else step.retries
        if has_ended or not open_waits.by_place or open_waits.perhaps_over(run.tx, step):
            run.park(step, worked=0, retries=retries)
            return
        is_fresh = self._last_turn > self.known.last_turn
        guesses = (1 if is_fresh else (step.guesses or 0) + 1) if is_guess else 0
        wake_up = min(FIRST_WAKE_UP_AFTER_A_GUESS * 4 ** min(guesses - 1, 10), _DAY)
        times = (open_waits.next_due, run.tx.now + wake_up if guesses else None)
        steps.update(
            run.tx,
            step,
            status="asking" if open_waits.asked or open_waits.receivers else "sleeping",
            due_at=min(filter(None, times), default=None),
            guesses=guesses or None,
            losses=0,
            worked=0,
            retries=retries,
        )
        run.row.has_waits = True
        advance(self.claim.host.engine, run)
