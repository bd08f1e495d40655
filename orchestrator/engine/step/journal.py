"""The journal stores a call's intent before the call is made, and its outcome afterwards.

A step that runs again finds its finished calls here, and does not repeat them.
"""

import itertools
import logging
from collections.abc import Callable
from typing import Any

from orchestrator.agents.bound_call import arguments_in
from orchestrator.core import jsontext
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.definitions.model import Usage
from orchestrator.core.errors import StepError, ToolError, describe
from orchestrator.core.events import CallRepeated, CallReportedLate, ToolCalled
from orchestrator.core.requests import Question, RequestAnswered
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
from orchestrator.engine.run import budgets
from orchestrator.engine.run.locked_run import LockedRun, step_fields
from orchestrator.engine.run.step_requests import NeedsReply
from orchestrator.engine.step import entries, telemetry
from orchestrator.engine.step.claim import Claim
from orchestrator.engine.step.entries import CallIntent, escaped, with_outcome
from orchestrator.store import calls, steps
from orchestrator.store.tables import CallRow

logger = logging.getLogger(__name__)

_FAILURE_CODES = {"tool": "TOOL_FAILED", "model": "MODEL_FAILED"}


class JournalPlace:
    """One place in a step's journal. It implements `core.step.Journal`.

    Places nest, so that a finished call can be skipped along with all the calls made inside it.
    """

    def __init__(self, claim: Claim, place: str = "", keyed_as: str | None = None) -> None:
        self._claim = claim
        self.place = place
        self._keyed_as = place if keyed_as is None else keyed_as
        self._numbers = itertools.count(1)

    @property
    def key(self) -> str:
        return entries.key_of(self._claim.nonce, self._claim.row.number, self._keyed_as)

    @property
    def has_outcome(self) -> bool:
        return self.place in self._claim.settled

    @property
    def has_succeeded(self) -> bool:
        return self.has_outcome and not self._claim.settled[self.place].failed

    def next(self) -> "JournalPlace":
        return self.named(str(next(self._numbers)))

    def named(self, name: str) -> "JournalPlace":
        return JournalPlace(self._claim, f"{self.place}.{name}".lstrip("."))

    def named_with_same_key(self, name: str) -> "JournalPlace":
        return JournalPlace(self._claim, self.named(name).place, keyed_as=self.place)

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
    ) -> Outcome:
        claim = self._claim
        claim.has_calls = True
        text = jsontext.encode(request)
        entry = CallIntent(kind, escaped(name), text, agent, once, charge, state, side)
        try:
            call = claim.settled.get(self.place) or self._begin(entry)
            if call.outcome is not None:
                entry.must_match(call)
                return self._replay(entry, call)
            with telemetry.calling(entry) as report:
                return report(self._make(entry, call, make))
        except _InDoubt as doubt:
            return self._replay(entry, self._reconcile(entry, doubt))

    def _make(self, entry: CallIntent, intent: CallRow, make: Callable[[], Outcome]) -> Outcome:
        claim, fault_point = self._claim, self._claim.host.services.fault_point
        fault_point("before", entry.kind, entry.name)
        if entry.side:
            entry.side.begin()
        try:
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
        record = self._record(entry, outcome)
        stored = claim.write_quickly(lambda run: self._finish(run, entry, intent, record, outcome))
        if stored is None:
            raise claim.interrupted.result() if claim.interrupted.done() else ClaimLost
        return self._replay(entry, stored)  # that is another claim's, if it was stored first

    def _record(self, entry: CallIntent, outcome: Outcome) -> dict[str, Any]:
        try:
            return entries.record_of(outcome) | self._claim.shared.record_of(entry)
        except StepError as error:
            if entry.once and not isinstance(outcome.value, StepError):  # a failure is made again
                gave = excerpt(jsontext.as_text(outcome.value), 1000)
                raise self._ask_about_doubt(entry, f"it returned {gave}, but {error}") from None
            return entries.record_of(Outcome(error))

    def _reconcile(self, entry: CallIntent, doubt: "_InDoubt") -> CallRow:
        """Have the tool's own function find out what happened, or else ask a person."""
        claim, once, why = self._claim, entry.once or Once(""), doubt.why
        try:
            found = once.reconcile()
        except ToolError as error:
            # A call that was cut off may still be running, on an abandoned thread or worker.
            found = Outcome(StepError.of(error)) if doubt.has_ended else None
            why = f"{why}, and its reconcile says: {StepError.of(error)}"
        except Exception as error:
            found, why = None, f"{why}, and its reconcile raised {describe(error)}"
        if found is None:
            raise self._ask_about_doubt(entry, why)
        record = self._record(entry, found)

        def settle(run: LockedRun) -> CallRow:
            step = claim.fenced_step(run)
            starts = calls.starts(run.tx, step, self.place)
            if stored := with_outcome(starts):
                return stored
            self._store(run, starts[-1], record, {"finished_at": run.tx.now})
            return starts[-1]

        return claim.write(settle)

    def _ask_about_doubt(
        self, entry: CallIntent, why: str, *, has_deadline: bool = True
    ) -> NeedsReply:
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
        return NeedsReply(self.place, question, once.deadline if has_deadline else None)

    def _ask_again(self, entry: CallIntent, call: CallRow, misfit: str) -> NeedsReply:
        """Reopen a call whose result, as a person gave it, does not fit the tool's return type.

        The reply could not be checked in full earlier, since that takes the tool's code.
        """

        def reopen(run: LockedRun) -> None:
            step = self._claim.fenced_step(run)
            calls.update(run.tx, step, self.place, call.epoch, outcome=None, in_doubt=True)

        self._claim.write(reopen)
        why = f"the result that was given does not fit its return type ({misfit})"
        return self._ask_about_doubt(entry, why, has_deadline=False)

    def ask(
        self, question: Question, deadline: Deadline | None, about: Any = None
    ) -> RequestAnswered:
        def wait() -> Outcome:
            raise NeedsReply(self.place, question, deadline)

        return RequestAnswered(**self.outcome("request", question.tool or "", about, wait).value)

    def would_repeat(self, name: str, once: Once) -> bool:
        repeats = self._claim.repeats
        return self._claim.read(lambda tx: repeats.any(tx, escaped(name), self.place, once))

    def count_lost_try(self, charge: Charge, agent: str) -> None:
        claim, place = self._claim, self.named(f"lost{next(self._numbers)}").place
        entry = CallIntent("model", escaped(charge.model.name), "null", agent, None, charge)
        columns = entry.columns()

        def enter(run: LockedRun) -> None:
            step = claim.fenced_step(run)
            if all(call.epoch != step.epoch for call in calls.starts(run.tx, step, place)):
                calls.start(run.tx, step, place, **columns, failed=True)

        claim.write(enter)

    def accept_failure(self) -> None:
        self._claim.last_failures.clear()

    def report(self, agent: str, usage: Usage) -> None:
        self.named("report").outcome(
            "report", agent, None, lambda: Outcome(None, usage), agent=agent
        )

    def _begin(self, entry: CallIntent) -> CallRow:
        """Store the intent and return its row, or the outcome that an earlier claim has stored."""
        claim = self._claim
        if claim.interrupted.done():
            raise claim.interrupted.result()
        if claim.host.draining and entry.kind != "report":
            raise Park(delay=0)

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
                entry.must_match(starts[-1])
                noted = {"in_doubt": True, "effect": starts[-1].effect or effect}
                calls.update(run.tx, step, self.place, starts[-1].epoch, **noted)
                return None
            if starts and starts[-1].finished_at is None:
                entry.must_match(starts[-1])
                if entry.kind in ("model", "tool"):
                    repeated = CallRepeated(**step_fields(step), kind=entry.kind, name=entry.name)
                    run.append(repeated, step.scope)
            if once and not once.may_repeat and repeats.any(run.tx, entry.name, self.place, once):
                raise Park(delay=0)  # another step has just made it, so this one must now ask
            if entry.charge:
                claim.charge(run, entry.charge)
            return calls.start(run.tx, step, self.place, **columns, effect=effect)

        columns = entry.columns()
        if (call := claim.write_quickly(store_intent)) is None:
            raise _InDoubt("it was cut off")
        return call

    def _starts(self, run: LockedRun, *own: CallRow) -> list[CallRow]:
        """The rows of this place, one for each time that the call was started.

        A draft can't read, but during a step's first claim the journal has only that claim's `own`
        rows. If the claim uses a place twice, the primary key refuses the draft.
        """
        if run.tx.is_draft and self._claim.fenced_step(run).epoch == 1:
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
        self._store(run, mine, record if stands else None, columns)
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
            failed = "error" in record
            columns |= {"outcome": jsontext.encode(record), "failed": failed, "in_doubt": False}
            columns["finished_after"] = run.row.last_event
            if call.kind == "tool":
                called = ToolCalled(
                    **step_fields(step), tool=call.name, place=self.place, failed=failed
                )
                run.append(called, step.scope)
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
            raise self._ask_again(entry, call, misfit)
        self._claim.shared.replay(entry, call, record)
        if "error" in record:
            self._claim.last_failures.append(self.place)
            raise StepError(**record["error"], place=self.place)
        if call.kind != "report":
            self._claim.last_failures.clear()
        return entries.outcome_in(record, call)


def _began_without_once(entry: CallIntent, last: CallRow) -> bool:
    """Whether a start from before the tool was `once` was cut off or raised, and so is in doubt.

    A rejection is stored as such a failure too, but the call then has an approval's place.
    """
    if entry.once is None or last.effect is not None:
        return False
    return last.finished_at is None or (last.failed and not entry.once.was_asked_about)


class _InDoubt(Interruption):
    def __init__(self, why: str, *, has_ended: bool = False) -> None:
        self.why, self.has_ended = why, has_ended
