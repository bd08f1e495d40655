"""A place in a step's journal, as the source of calls and waits. `outcomes.py` makes the calls.

Places nest, so that a finished call can be skipped along with all the calls made inside it.
"""

import contextlib
import os
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from typing import Any, Self

from orchestrator.core import jsontext
from orchestrator.core.background import in_coroutine
from orchestrator.core.children import FanOut
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.errors import StepError, UsageError, WaitTimeout
from orchestrator.core.requests import Question, RequestAnswered
from orchestrator.core.step import CannotWait, ClaimLost, Interruption, PlannedCall
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.step import entries
from orchestrator.engine.step.child_calls import ChildCall
from orchestrator.engine.step.frame_set import Withdrawn
from orchestrator.engine.step.frames import Frame, LiveCall
from orchestrator.engine.step.journal import StepJournal
from orchestrator.engine.step.waits import Wait
from orchestrator.store import calls
from orchestrator.store.tables import CallRow

_innermost: ContextVar[Any] = ContextVar("innermost_place", default=None)
"""The place of the function that this thread or task is in."""


class Place:
    def __init__(
        self,
        journal: StepJournal,
        place: str = "",
        around: "Place | None" = None,
        call: LiveCall | None = None,
        keyed_as: str | None = None,
    ) -> None:
        """`call` is the call that has this place. A place with a name has none."""
        self.place, self._journal, self._claim = place, journal, journal.claim
        self._around, self._call = around, call
        self._nearest: LiveCall | None = call or (around._nearest if around else None)  # noqa: SLF001
        self._keyed_as = place if keyed_as is None else keyed_as
        self._frame: Frame | None = None
        self._owner, self._depth, self._is_users = threading.get_ident(), 0, False

    @property
    def key(self) -> str:
        return entries.key_of(self._claim.nonce, self._claim.row.number, self._keyed_as)

    @property
    def has_outcome(self) -> bool:
        return self.place in self._journal.known.settled

    @property
    def has_succeeded(self) -> bool:
        return self.has_outcome and not self._journal.known.settled[self.place].failed

    @property
    def is_open(self) -> bool:
        row = self._journal.known.found.get(self.place)
        return row is not None and row.finished_at is None and not self.has_outcome

    def named(self, name: str) -> Self:
        return type(self)(self._journal, f"{self.place}.{name}".lstrip("."), self)

    def named_with_same_key(self, name: str) -> Self:
        return type(self)(self._journal, self.named(name).place, self, keyed_as=self.place)

    def unreached(self, tool: str) -> list[Self]:
        here = self._here()
        with self._journal.frames.lock:
            owed = list(here.frame.scheduler.owed)
        alike = (call for call in owed if isinstance(call, entries.JournalledCall))
        named = (call for call in alike if call.row.name == calls.escaped(tool))
        return [type(self)(self._journal, call.place, here) for call in named]

    # The function that runs here

    @property
    def frame(self) -> Frame:
        with self._journal.frames.lock:
            if self._frame is None:
                stored = self._journal.known.made_by(self.place)
                frames = self._journal.frames
                self._frame = Frame(frames, self.place, stored, self._nearest, self._owner)
                if not self._depth:  # a thread that has outlived the function
                    self._frame.close(Withdrawn())
            return self._frame

    @contextlib.contextmanager
    def function(self, *, is_users: bool = False) -> Iterator[None]:
        self._owner, self._depth = threading.get_ident(), self._depth + 1
        self._is_users |= is_users
        outer = _innermost.set(self)
        try:
            yield
        except BaseException as error:
            self._leave(error)
            raise
        else:
            self._leave(None)
        finally:
            self._depth -= 1
            _innermost.reset(outer)

    def _leave(self, error: BaseException | None) -> None:
        journal, frames = self._journal, self._journal.frames
        had_calls = self._is_users and journal.known.has_any_under(self.place)
        if self._depth > 1 or not (self._frame or had_calls):
            return
        frame = self.frame
        if refusal := frame.refusal:
            raise refusal
        is_whole = frame.wind_up(error) if self._is_users else True
        frame.close(Withdrawn())
        if isinstance(error, Interruption):
            return
        if self._nearest is None:
            frames.drain()
            journal.flush()
        if (self._nearest is None or not is_whole) and (reason := frames.ending or frames.halted):
            raise reason

    def watched(self, awaitable: Awaitable[Any]) -> Awaitable[Any]:
        return self.frame.watch(awaitable)

    def _here(self) -> Self:
        """Where a call is made from. A tool that closes over its caller's `ctx` is its own."""
        if self._claim.pid != os.getpid():  # its calls would take the same places as its parent's
            raise UsageError(
                "a forked process can't make calls or wait through `ctx`. Use `ctx` in the "
                "function that forks, and give the child plain values."
            )
        innermost: Self | None = _innermost.get()
        around: Place | None = innermost
        while around is not None and around is not self:
            around = around._around  # noqa: SLF001
        return innermost if around and innermost and innermost._depth else self  # noqa: SLF001

    # Calls

    def call(self, plan: PlannedCall, body: Callable[[Any], Any]) -> Any:
        return self._make_call(self._new_call(plan, body))

    def call_all(self, planned: Sequence[tuple[PlannedCall, Callable[[Any], Any]]]) -> list[Any]:
        return self.frame.call_all([self._new_call(plan, body) for plan, body in planned])

    def stop(self, reason: Interruption) -> Any:
        call = self._new_call(PlannedCall("tool", "", None), lambda place: None)
        call.stops_with = reason
        return self._make_call(call)

    def _new_call(self, plan: PlannedCall, body: Callable[[Any], Any]) -> LiveCall:
        here = self._here()

        def at_its_place(call: LiveCall) -> Any:
            return body(type(self)(self._journal, call.place, here, call))

        return here.frame.new_call(plan, at_its_place)

    def _make_call(self, call: LiveCall) -> Any:
        return call.frame.start(call) if in_coroutine() else call.frame.call(call)

    def _in_turn(self, row: CallRow) -> CallRow:
        """Wait until this outcome, which is stored or soon will be, may be handed over."""
        if (call := self._call) is None:
            self._journal.known.note_handed(self.place)
            return row
        if row.turn is None:
            starts = partial(calls.starts, step=self._claim.row, place=self.place)
            row = self._numbered(lambda run: entries.with_outcome(starts(run.tx))) or row
        if row.turn is None:
            raise ClaimLost
        if call.turn is None:  # it was found in the database, or was taken up after a wait
            call.frame.finish(call, row.turn)
        call.frame.block(call, lambda: call.frame.scheduler.handing is call)
        self._journal.known.note_handed(self.place)
        return row

    def _numbered(
        self, store: Callable[[LockedRun], CallRow | None], *, quickly: bool = False
    ) -> CallRow | None:
        """Store an outcome, and give it its turn. A claim that has been replaced gets None."""
        claim, call = self._claim, self._call

        def numbered(run: LockedRun) -> CallRow | None:
            row = store(run)
            if call and not claim.holds(run):  # it might get its successor's outcomes out of turn
                return None
            if call and row and row.turn is None:
                calls.update(run.tx, claim.row, self.place, row.epoch, turn=turn)
                row.turn = turn
            return row

        with claim.writing:
            turn = self._journal.next_turn() if call else 0
            row = (claim.write_quickly if quickly else claim.write)(numbered)
            if call and row and row.turn is not None:
                self._journal.known.unhanded[self.place] = row
                call.frame.finish(call, row.turn)
            return row

    # Waits

    def sleep(self, until: float | datetime) -> Any:
        if isinstance(until, datetime):  # it may be worked out from the clock, so it need not match
            plan = PlannedCall.by_user("sleep", "", None, variant=repr(until.timestamp()))
            return self._timed_wait(plan, lambda now: until.timestamp())
        return self._timed_wait(PlannedCall.by_user("sleep", "", until), lambda now: now + until)

    def receive(self, name: str, timeout: float | None) -> Any:
        due = None if timeout is None else lambda now: now + timeout
        return self._timed_wait(PlannedCall.by_user("signal", name, timeout), due)

    def children(self, plan: PlannedCall, fan_out: FanOut) -> Any:
        return self._timed_wait(plan, None, fan_out)

    def _timed_wait(
        self, plan: PlannedCall, due: Callable[[float], float] | None, fan_out: FanOut | None = None
    ) -> Any:
        """A wait that needs no thread until it is handed over."""
        journal = self._journal

        def child_call() -> ChildCall | None:
            return (
                ChildCall(self._claim, fan_out, call.place, call.frame.place) if fan_out else None
            )

        def open_wait(call: LiveCall) -> None:
            def end(row: CallRow | None) -> None:
                assert row is not None and row.turn is not None
                call.frame.finish(call, row.turn)

            on_open, columns = partial(call.frame.rest, call), call.columns()
            wait = Wait(place=call.place, columns=columns, due=due, on_open=on_open, on_end=end)
            wait.children = child_call()
            journal.open(wait, call)

        def outcome(at: Place) -> Any:
            record = jsontext.decode(journal.known.settled[at.place].outcome or "")
            journal.known.note_handed(at.place)
            if plan.kind != "sleep":  # which may be the pause in a loop of tries
                journal.frames.attempt.last_failures.clear()
            if children := child_call():
                return children.result(record)
            if "error" in record:
                failure = StepError(**record["error"], place=at.place)
                raise WaitTimeout(str(failure), signal=plan.name) from failure
            return record["value"]

        call = self._new_call(plan, outcome)
        if call.frame.enclosing and call.frame.enclosing.is_inside_once:
            raise _once_cannot_wait()
        if self._claim.row.delivery:
            call.stops_with = CannotWait("a child run" if fan_out else "a sleep or a signal")
        call.open_wait = open_wait
        return self._make_call(call)

    def ask(
        self, question: Question, deadline: Deadline | None, about: Any = None
    ) -> RequestAnswered:
        if (row := self._journal.known.settled.get(self.place)) is None:
            assert self._nearest is not None
            if self._nearest.is_inside_once:
                raise _once_cannot_wait()
            name, request = calls.escaped(question.tool or ""), jsontext.encode(about)
            named = {"kind": "request", "name": name, "request": request, "agent": ""}
            row = self._wait_for(question, deadline, self._call.columns() if self._call else named)
        assert row is not None
        self._journal.note_reply_read(self.place)
        return RequestAnswered(**jsontext.decode(self._in_turn(row).outcome or "")["value"])

    def _wait_for(
        self, question: Question, deadline: Deadline | None, columns: dict[str, Any] | None
    ) -> CallRow | None:
        """Hold up this call until a person has replied, and return the row with the outcome."""
        call, journal, ended = self._nearest, self._journal, list[CallRow | None]()
        assert call is not None
        if self._claim.row.delivery:  # nobody is asked about a run that may have ended
            raise CannotWait(f"a person. {question.prompt.rstrip('.')}")

        def end(row: CallRow | None) -> None:
            ended.append(row)
            call.frame.work(call)
            call.wake.set()

        wait = Wait(
            place=self.place,
            columns=columns,
            question=question,
            deadline=deadline,
            on_open=partial(call.frame.rest, call),
            on_end=end,
        )
        with journal.frames.lock:
            if call.is_open:
                journal.open(wait, call)
        call.frame.block(call, lambda: bool(ended))
        return ended[0]

    def patched(self, name: str) -> bool:
        here, journal = self._here(), self._journal
        place = here.named(f"patch{jsontext.digest(name)[:16]}").place
        with journal.frames.lock:
            if place not in journal.known.settled:
                # Older code has passed here if it went on to make calls.
                outcome = jsontext.encode({"value": not here.frame.scheduler.owed})
                named = {"kind": "patch", "name": calls.escaped(name), "request": "null"}
                if here.frame.refusal is None:
                    journal.reach(here.frame.enclosing)
                    journal.answer(place, named | {"agent": "", "outcome": outcome})
            else:
                outcome = journal.known.settled[place].outcome or ""
        return bool(jsontext.decode(outcome)["value"])


def _once_cannot_wait() -> UsageError:
    return UsageError(
        "a `once` tool can't sleep, or wait for a signal, a person or a child run, since it can't "
        "be started again afterwards. Wait before or after its call."
    )
