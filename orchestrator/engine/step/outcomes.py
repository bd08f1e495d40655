"""Making a call: its intent is stored before it is made, and its outcome afterwards.

A step that runs again finds its finished calls here, and does not repeat them.
"""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from orchestrator.agents.bound_call import arguments_in
from orchestrator.core import jsontext
from orchestrator.core.definitions.model import Usage
from orchestrator.core.errors import StepError, ToolError, describe
from orchestrator.core.events import CallRepeated, CallReportedLate, ToolCalled
from orchestrator.core.requests import Question
from orchestrator.core.sent_prompts import Line
from orchestrator.core.side_changes import SideChanges
from orchestrator.core.state_view import StateView
from orchestrator.core.step import (
    GIVEN,
    CallKind,
    CallRefused,
    Charge,
    ClaimLost,
    Interruption,
    Once,
    Outcome,
    Park,
)
from orchestrator.core.text import excerpt
from orchestrator.engine.run import batch_changes, budgets, step_waits
from orchestrator.engine.run.locked_run import LockedRun, step_fields
from orchestrator.engine.step import entries, telemetry
from orchestrator.engine.step.entries import CallIntent, with_outcome
from orchestrator.engine.step.places import Place
from orchestrator.engine.step.playback import PlayedOutcome
from orchestrator.store import calls, steps
from orchestrator.store.accounts import Spending
from orchestrator.store.calls import escaped
from orchestrator.store.tables import CallRow
from orchestrator.store.transaction import Transaction

logger = logging.getLogger(__name__)

_SECONDS_TO_BE_CANCELLED = 60.0
_FAILURE_CODES = {"tool": "TOOL_FAILED", "model": "MODEL_FAILED"}


class JournalPlace(Place):
    """A place in a step's journal. It implements `core.step.Journal`."""

    _lost_tries = 0
    _request = "null"

    @property
    def made_with(self) -> Any:
        return jsontext.decode(self._request)

    def outcome(
        self,
        kind: CallKind,
        name: str,
        request: Any,
        make: Callable[[], Outcome],
        *,
        agent: str = "",
        once: Once | None = None,
        charge: Charge | None = None,
        state: StateView | None = None,
        side: SideChanges | None = None,
        shares_commit: bool = False,
    ) -> Outcome:
        self._request = text = jsontext.encode(request)
        entry = CallIntent(kind, escaped(name), text, agent, once, charge, state, side)
        try:
            call = self._journal.known.settled.get(self.place) or self._begin(entry)
            if call.outcome is not None:
                return self._replay(entry, call)
            with telemetry.calling(entry) as report, self._played(entry) as played:
                return report(self._make(entry, call, played or make, shares_commit))
        except _InDoubt as doubt:
            in_doubt = doubt
        return self._replay(entry, self._reconcile(entry, in_doubt))

    def _played(self, entry: CallIntent) -> AbstractContextManager[Callable[[], Outcome] | None]:
        """In a replay, this gives what is to be called in place of the model or the tool."""
        if (playback := self._claim.host.services.playback) is None:
            return nullcontext()
        return playback.call(self._claim, self.place, entry, self._call)

    def commit(self) -> None:
        self._claim.commit_riders()

    def _make(
        self, entry: CallIntent, intent: CallRow, make: Callable[[], Outcome], shares_commit: bool
    ) -> Outcome:
        claim, fault_point = self._claim, self._claim.host.services.fault_point
        if entry.once and self._call:
            self._call.runs_once_tool = True
        fault_point("before", entry.kind, entry.name)
        if entry.side and not claim.host.services.playback:
            entry.side.begin()
        try:
            with self.function():
                outcome = make()
        except CallRefused as refusal:
            claim.write(lambda run: self._finish(run, entry, intent, None, Outcome(None)))
            raise Park(cause=refusal.cause) from None  # a call around this one has been cut off
        except Park:
            # The provider has turned it down. A tool that is parked midway has been cut off.
            if entry.charge and not claim.interrupted.done():
                claim.write(lambda run: self._finish(run, entry, intent, None, Outcome(None)))
            raise
        except Interruption:
            raise
        except BaseException as error:  # sys.exit() in a tool is just an error
            logger.debug("%s %s raised", entry.kind, entry.name, exc_info=True)
            if entry.once and not isinstance(error, ToolError):
                raise _InDoubt(f"it raised {describe(error)}", has_ended=True) from error
            outcome = Outcome(StepError.of(error, _FAILURE_CODES.get(entry.kind)))
        fault_point("after", entry.kind, entry.name)
        claim.tokens.append(outcome.usage.input_tokens + outcome.usage.output_tokens)
        record = self._record(entry, outcome)
        finish = partial(self._finish, entry=entry, intent=intent, record=record, outcome=outcome)
        # At a place that no earlier claim has used, no other outcome can stand in its way.
        if shares_commit and self._is_new and not entry.once and "error" not in record:
            return self._replay(entry, self._stored_later(finish, intent, record, outcome))
        if (stored := self._numbered(finish, quickly=True)) is None:
            raise claim.interrupted.result() if claim.interrupted.done() else ClaimLost
        return self._replay(entry, stored)  # that is another claim's, if it was stored first

    @property
    def _is_new(self) -> bool:
        return self.place not in self._journal.known.found

    def _stored_later(
        self,
        finish: Callable[[LockedRun], CallRow | None],
        intent: CallRow,
        record: dict[str, Any],
        outcome: Outcome,
    ) -> CallRow:
        """Leave an outcome to the claim's next commit, and return its row as it will be."""

        def store(run: LockedRun) -> None:
            if (row := finish(run)) is None:
                raise ClaimLost
            if row.turn is None and self._claim.holds(run):
                calls.update(run.tx, self._claim.row, self.place, row.epoch, turn=turn)

        with self._claim.writing:
            turn = self._journal.next_turn()
            self._claim.riders.append(store)
        ended = {"outcome": jsontext.encode(record), "turn": turn, **outcome.usage.model_dump()}
        return CallRow.of(vars(intent) | ended)

    def _record(self, entry: CallIntent, outcome: Outcome) -> dict[str, Any]:
        if isinstance(outcome, PlayedOutcome):
            return outcome.record
        try:
            return entries.record_of(outcome) | self._claim.shared.record_of(entry)
        except StepError as error:
            if entry.once and not isinstance(outcome.value, StepError):  # a failure is made again
                gave = excerpt(jsontext.as_text(outcome.value), 1000)
                raise _InDoubt(f"it returned {gave}, but {error}", is_known=True) from None
            return entries.record_of(Outcome(error))

    def _reconcile(self, entry: CallIntent, doubt: "_InDoubt") -> CallRow:
        """Have the tool's own function find out what happened, or else ask a person."""
        claim, once, why = self._claim, entry.once or Once(""), doubt.why
        if self._call:
            self._call.runs_once_tool = False
        try:
            is_replay = claim.host.services.playback is not None
            found = None if doubt.is_known or is_replay else once.reconcile()
        except ToolError as error:
            # A call that was cut off may still be running, on an abandoned thread or worker.
            found = Outcome(StepError.of(error)) if doubt.has_ended else None
            why = f"{why}, and its reconcile says: {StepError.of(error)}"
        except Exception as error:
            found, why = None, f"{why}, and its reconcile raised {describe(error)}"
        if found is None:
            return self._ask_about_doubt(entry, why)
        try:
            record = self._record(entry, found)
        except _InDoubt as unstorable:
            return self._ask_about_doubt(entry, unstorable.why)

        def settle(run: LockedRun) -> CallRow:
            step = claim.fenced_step(run)
            starts = calls.starts(run.tx, step, self.place)
            if stored := with_outcome(starts):
                return stored
            step_waits.withdraw(run, step, lambda place: place == self.place)
            self._store(run, starts[-1], record, {"finished_at": run.tx.now})
            return starts[-1]

        return claim.write(settle)

    def _ask_about_doubt(
        self, entry: CallIntent, why: str, *, has_deadline: bool = True
    ) -> CallRow:
        once = entry.once or Once("")
        prompt = (
            f"It is unknown whether {entry} took effect: {why.rstrip('.')}. Its key is {self.key}. "
            "Find out, then resolve it with its result, a retry or a failure."
        )
        question = Question(
            kind="in_doubt",
            prompt=prompt,
            tool=entry.name,
            arguments=arguments_in(jsontext.decode(entry.request)),
            result_schema=once.result_schema,
        )
        if settled := self._wait_for(question, once.deadline if has_deadline else None, None):
            return settled
        raise Park(delay=0)  # it is to be made again, and a claim starts a call only once

    def _ask_again(self, entry: CallIntent, call: CallRow, misfit: str) -> CallRow:
        """Reopen a call whose result, as a person gave it, does not fit the tool's return type.

        The reply could not be checked in full earlier, since that takes the tool's code.
        """

        def reopen(run: LockedRun) -> None:
            step = self._claim.fenced_step(run)
            unsettled = {"outcome": None, "turn": None, "in_doubt": True}
            calls.update(run.tx, step, self.place, call.epoch, **unsettled)

        self._claim.write(reopen)
        self._journal.known.settled.pop(self.place, None)
        why = f"the result that was given does not fit its return type ({misfit})"
        return self._ask_about_doubt(replace(entry, request=call.request), why, has_deadline=False)

    def would_repeat(self, name: str, once: Once) -> bool:
        return self._claim.read(lambda tx: self._repeats(tx, escaped(name), once))

    def _repeats(self, tx: Transaction, name: str, once: Once) -> bool:
        assert self._call is not None
        return self._claim.repeats.any(tx, name, self.place, self._call.frame.place, once)

    def count_lost_try(self, charge: Charge, agent: str) -> None:
        self._lost_tries += 1
        claim, place = self._claim, self.named(f"lost{self._lost_tries}").place
        entry = CallIntent("model", escaped(charge.model.name), self._request, agent, None, charge)
        columns = entry.columns()

        def enter(run: LockedRun) -> None:
            step = claim.fenced_step(run)
            if all(call.epoch != step.epoch for call in calls.starts(run.tx, step, place)):
                lost = calls.start(run.tx, step, place, **columns, failed=True)
                budgets.enter(run.tx, run.row, lost)

        claim.write(enter)

    def accept_failure(self) -> None:
        self._journal.frames.attempt.last_failures.clear()

    def report(self, agent: str, usage: Usage) -> None:
        self.named("report").outcome(
            "report", agent, None, lambda: Outcome(None, usage), agent=agent
        )

    def _begin(self, entry: CallIntent) -> CallRow:
        """Store the intent and return its row, or the outcome that an earlier claim has stored."""
        claim, journal, call = self._claim, self._journal, self._call
        if claim.interrupted.done():
            raise claim.interrupted.result()
        if claim.host.draining and entry.kind != "report":
            raise Park(delay=0)
        if call is not None:
            journal.reach(call.frame.enclosing)
            journal.reach_twins(call)
            journal.flush()
        is_spared = entry.kind == "report" or (self._nearest and self._nearest.is_inside_once)
        if reason := journal.frames.ending or (None if is_spared else journal.frames.halted):
            raise reason

        once, repeats = entry.once, claim.repeats
        effect = once and repeats.key(once)

        def store_intent(run: LockedRun) -> CallRow | None:
            step = claim.fenced_step(run)
            if not run.admits(step) and entry.kind != "report":
                raise Park
            starts = self._starts(run)
            if stored := with_outcome(starts):
                return stored
            if starts and starts[-1].epoch == step.epoch:
                return starts[-1]  # an earlier try committed, and its acknowledgement was lost
            if starts and (starts[-1].in_doubt or _began_without_once(entry, starts[-1])):
                noted = {"in_doubt": True, "effect": starts[-1].effect or effect}
                calls.update(run.tx, step, self.place, starts[-1].epoch, **noted)
                return None
            is_new_work = entry.kind in ("model", "tool") and (once or not starts)
            if run.row.is_interrupted and is_new_work and not (is_spared or step.delivery):
                raise Park(delay=_SECONDS_TO_BE_CANCELLED)
            if starts and starts[-1].finished_at is None and entry.kind in ("model", "tool"):
                repeated = CallRepeated(**step_fields(step), kind=entry.kind, name=entry.name)
                run.append(repeated, step.scope)
            if once and not once.may_repeat and self._repeats(run.tx, entry.name, once):
                raise Park(delay=0)  # another step has just made it, so this one must now ask
            if journal.has_given_up_children:
                batch_changes.drop_unwanted(run)
            if once:
                repeats.tell_ancestors(run.tx, self.place, once)
            if entry.charge:
                claim.charge(run, entry.charge)
            intent = calls.start(run.tx, step, self.place, **columns, effect=effect)
            budgets.enter(run.tx, run.row, intent)
            return intent

        columns = entry.columns() | (call.position() if call else {})
        if (row := claim.write_quickly(store_intent)) is None:
            raise _InDoubt("it was cut off")
        if call is not None:
            call.has_row = True
        return row

    def _starts(self, run: LockedRun, *own: CallRow) -> list[CallRow]:
        """The rows of this place, one for each time that the call was started.

        A draft can't read, but a place that no earlier claim has used has only this claim's `own`
        rows. If the claim uses a place twice, the primary key refuses the draft.
        """
        if run.tx.is_draft and self._is_new and self._claim.holds(run):
            return [CallRow.of(vars(call)) for call in own]
        return calls.starts(run.tx, self._claim.row, self.place)

    def _finish(
        self,
        run: LockedRun,
        entry: CallIntent,
        intent: CallRow,
        record: dict[str, Any] | None,
        outcome: Outcome,
    ) -> CallRow | None:
        """Store an outcome if the place has none, and return the place's outcome.

        This is the one write that is not fenced: whoever started a call may say how it went.
        """
        claim, step, starts = self._claim, self._claim.row, self._starts(run, intent)
        mine = next((call for call in starts if call.epoch == step.epoch), None)
        if mine is None or mine.started_at != intent.started_at:  # a restore has removed the intent
            return with_outcome(starts)
        if mine.finished_at is not None:
            if entry.once and record and "error" not in record and self._trusts(run, record):
                self._report_late(run, mine, starts, record)
            return with_outcome(starts)

        columns = {"finished_at": run.tx.now, **outcome.usage.model_dump()}
        columns |= {"name": escaped(outcome.served_by)} if outcome.served_by else {}
        columns |= {"in_doubt": False, "effect": None} if record is None else {}
        run.used.append(outcome.usage)
        stands = record is not None and not with_outcome(starts) and self._trusts(run, record)
        estimate = Spending.of(mine)
        self._store(run, mine, record if stands else None, columns)
        budgets.enter(run.tx, run.row, mine, estimate)
        is_progress = stands and (step.losses or (entry.charge and claim.in_outage))
        if is_progress and (current := run.step(step.number)):
            steps.update(run.tx, current, losses=0, outage_since=None)
            claim.in_outage = False
        if entry.charge:
            used = Usage() if outcome.served_by else outcome.usage
            budgets.settle_estimate(run.tx, entry.charge, mine.started_at, used)
        return with_outcome(starts)

    def _report_late(
        self, run: LockedRun, mine: CallRow, starts: list[CallRow], record: dict[str, Any]
    ) -> None:
        """Record that a `once` call took effect after all, though it was settled while running."""
        stands = with_outcome(starts)
        if stands is None:  # a retry was ordered, or the failure has been forgotten for one
            self._store(run, mine, record, {})
        elif stands.outcome != jsontext.encode(record):
            step, result = self._claim.row, jsontext.as_text(record["value"])
            late = CallReportedLate(
                **step_fields(step), tool=mine.name, result=excerpt(result, 1000)
            )
            run.append(late, step.scope)
            if stands.failed or stands is not mine:  # so that it is listed, and not made again
                calls.update(run.tx, step, self.place, mine.epoch, in_doubt=True)

    def _store(
        self, run: LockedRun, call: CallRow, record: dict[str, Any] | None, columns: dict[str, Any]
    ) -> None:
        step = self._claim.row
        if record is not None:
            run.note_progress()
            failed = "error" in record
            columns |= {"outcome": jsontext.encode(record), "failed": failed, "in_doubt": False}
            columns["finished_after"] = run.row.last_event
            if call.kind == "tool":
                called = ToolCalled(
                    **step_fields(step), tool=call.name, place=self.place, failed=failed
                )
                run.append(called, step.scope)
            if call.effect and not self._claim.holds(run):
                step_waits.end_doubt(run, step.number, self.place)
        calls.update(run.tx, step, self.place, call.epoch, **columns)
        vars(call).update(columns)

    def _trusts(self, run: LockedRun, record: dict[str, Any]) -> bool:
        """Whether to keep this outcome. One that an interruption may have caused is not kept."""
        if not self._claim.interrupted.done() or run.row.status == "cancelled":
            return True
        return "error" not in record and not self._claim.told_to_stop

    def _replay(self, entry: CallIntent, call: CallRow) -> Outcome:
        record = jsontext.decode(call.outcome or "")
        is_given = record.get("form") == GIVEN
        if entry.once and is_given and (misfit := entry.once.misfit(record["value"])):
            return self._replay(entry, self._ask_again(entry, call, misfit))
        self._in_turn(call)
        if call.kind == "model" or (call.kind == "tool" and entry.request.startswith('"')):
            line = Line.of_outcome(call.kind, calls.unescaped(call.name), record)
            self._journal.known.places_of_lines[hash(line)] = self.place
        self._request = call.request
        self._claim.shared.replay(entry, record)
        if "error" in record:
            self._journal.frames.attempt.last_failures.append(self.place)
            raise StepError(**record["error"], place=self.place)
        if call.kind != "report":
            self._journal.frames.attempt.last_failures.clear()
        return entries.outcome_in(record, call)


def _began_without_once(entry: CallIntent, last: CallRow) -> bool:
    """Whether a start from before the tool was `once` was cut off or raised, and so is in doubt.

    A rejection is stored as such a failure too, but the call then has an approval's place.
    """
    if entry.once is None or last.effect is not None:
        return False
    return last.finished_at is None or (last.failed and not entry.once.was_asked_about)


class _InDoubt(Interruption):
    def __init__(self, why: str, *, has_ended: bool = False, is_known: bool = False) -> None:
        """`is_known` says that the call took effect, and only its result can't be kept."""
        self.why, self.has_ended, self.is_known = why, has_ended, is_known
