"""A new run from a point in another's log.

The log is copied up to there and folded into the flows' state. Steps that were unfinished then
come along with the calls that they had finished, so nothing earlier is made again.
"""

import bisect
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.commands import RetryStep
from orchestrator.core.conversations import is_private
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import ConflictError, UsageError
from orchestrator.core.events import (
    Event,
    Failure,
    Held,
    RunAmended,
    RunCancelled,
    RunResumed,
    StepFailed,
    start_of,
)
from orchestrator.core.log import Log
from orchestrator.core.requests import RequestAnswered, RequestOpened, RequestWithdrawn
from orchestrator.core.text import excerpt
from orchestrator.engine.run import budgets, controls, gate, history, live_changes, reports
from orchestrator.engine.run.coordinator import advance
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.fold import HoldChange, fold, hold_changes
from orchestrator.engine.run.fork_children import copy_batches, effects_of_forks_above
from orchestrator.engine.run.fork_journal import journal_of_fork, rows_as_asked
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.run.stored_team import StoredTeam
from orchestrator.store import calls, conversations, files, requests, runs, signals, steps, tables
from orchestrator.store.tables import BEHIND, CallRow
from orchestrator.teams.scopes import Scopes

_PARTS_OF_A_CHECKPOINT = ("state:dropped", "state:changed", "message:received")
_INHERITED = ("team", "origin", "local", "budget", "queue", "rank", "tenant", "last_step")


@dataclass(frozen=True)
class Cut:
    """The part of the source run's history that a fork takes over."""

    log: Sequence[Event]
    """These events are copied."""
    after_read: Sequence[int | None]
    read: int
    """The last event that the flows had acted on. They decide on the later ones anew."""
    holds: Sequence[HoldChange]

    def keeps(self, call: CallRow) -> bool:
        """Whether the fork copies this call.

        It never copies an approval. One that was acted on is no longer needed, and any other must
        be asked for again.
        """
        is_approval = call.kind == "request" and call.name != ""
        has_ended = call.finished_after is not None and call.finished_after < len(self.log)
        return has_ended and call.outcome is not None and not is_approval


def fork(
    engine: Engine,
    source: LockedRun,
    run_id: str,
    *,
    nonce: str,
    at: int | None,
    amendment: tuple[Team, StoredTeam, str] | None,
    repeat_effects: bool,
    id_is_generated: bool = False,
) -> None:
    """Make the run `run_id` from the source's events up to `at`, and start it.

    An `amendment` is a new team, its stored form, and its origin.
    """
    tx, old = source.tx, source.row
    cut = _cut(source, at)
    scopes, definition, failed = _state_at(engine, source, cut)
    inherited = {name: getattr(old, name) for name in _INHERITED}
    if old.root_id and (budget := budgets.budget_of_tree(tx, old)):  # the fork is a root
        inherited["budget"] = jsontext.encode(budget.model_dump())
    old.family = old.family or old.nonce
    fresh = runs.new_row(
        tx.now,
        id=run_id,
        id_is_generated=id_is_generated,
        **inherited,
        definition=definition,
        nonce=nonce,
        forked_from=old.id,
        family=None if repeat_effects else old.family,
        status="running",
        flow_state=scopes.encode(),
        holds=jsontext.encode(cut.holds),
        last_event=len(cut.log),
        last_read=cut.read,
    )
    is_new = runs.create(tx, fresh)
    row = runs.lock(tx, run_id)
    if row and row.nonce == nonce and not is_new:
        return  # an earlier try committed, and its acknowledgement was lost
    if row is None or not is_new:
        raise ConflictError(f"run {run_id!r} exists. Give the fork another id.", run_id=run_id)

    run = LockedRun(tx, row)
    runs.add_labels(tx, run_id, runs.labels_of(tx, [old.id])[old.id])
    runs.copy_events(tx, old.id, run_id, len(cut.log))
    if old.conversation:
        _copy_history(run, old.conversation, Log(cut.log))
    later = _copy_work(source, run, cut, failed)
    if later and not repeat_effects:
        raise _would_repeat(old.id, later)
    _copy_requests(source, run, cut)
    files.share_with_fork(tx, old, row)
    _start(engine, run, amendment)
    if amendment and row.status == "completed":
        raise UsageError(
            f"run {old.id!r} has nothing left to do at that point, so a new team or model would "
            "change nothing. Fork from an earlier event (at=, --at); `logs` shows their ids."
        )
    if run.live and row.tenant:
        run.send_to_the_gate()
        gate.lets_in(run)
    # This is set only now, so that the callback is not told of the source's old failure.
    row.notify = old.notify
    if not run.live:
        run.notify(row.last_event, Failure(**jsontext.decode(row.error)) if row.error else None)
    run.save()
    source.outbox += run.outbox


class _Rollback(Exception):
    """Raising this rolls a trial's transaction back, and carries the finding out of it."""


def would_be_idle(engine: Engine, run_id: str, at: int | None) -> bool:
    """Whether a fork from `at` would only copy a completed run. One is made and rolled back."""
    name = secrets.token_hex(16)

    def attempt(source: LockedRun) -> bool:
        if source.row.status != "completed":
            return False
        fork(engine, source, name, nonce=name, at=at, amendment=None, repeat_effects=True)
        made = runs.find(source.tx, name)
        raise _Rollback(made is not None and made.status == "completed")

    try:
        return engine.change(run_id, attempt)
    except _Rollback as rollback:
        return bool(rollback.args[0])


def _cut(source: LockedRun, at: int | None) -> Cut:
    """Choose where to cut: at `at`, moved so that no checkpoint or decision is split."""
    last = source.row.last_event
    if at is not None and not 1 <= at <= last:
        raise UsageError(f"run {source.row.id!r} has events 1 to {last}. `logs` shows their ids.")
    log = runs.log(source.tx, source.row.id, upto=last)
    after_read = runs.reading_order(source.tx, source.row.id)
    end = at or last
    if source.row.gate == BEHIND:
        raise UsageError(
            f"run {source.row.id!r} has not had its turn in its conversation, so there is nothing "
            "to fork. Fork the run before it."
        )
    if joining := history.joining_in(Log(log)):
        end = max(end, joining[0].id)
    for event in reports.without_undone_cancels(Log(log))[:end]:
        if isinstance(event.data, RunCancelled) or event.type == "run:completed":
            end = event.id - 1
            break
    # The flows will make their own events again. A request that `cancel` withdrew was open until
    # then, so it is open in the fork.
    while after_read[end - 1] is None or isinstance(log[end - 1].data, RequestWithdrawn):
        end -= 1
    read = after_read[end - 1] or 0
    done = (step for step in steps.of_run(source.tx, source.row.id) if step.status == "done")
    checkpoints = [step.ended_at or 0 for step in done]
    if log[end - 1].type in _PARTS_OF_A_CHECKPOINT:
        whole = min((last for last in checkpoints if last >= end), default=end)
        end = whole if log[whole - 1].time == log[end - 1].time else end
    holds = [change for change in hold_changes(source.row) if change.after <= read]
    return Cut(log[:end], after_read[:end], read, holds)


def _state_at(engine: Engine, source: LockedRun, cut: Cut) -> tuple[Scopes, str, set[int]]:
    """The flows' state, the run's definition, and the steps that had failed, all as of the cut."""
    whole = runs.log(source.tx, source.row.id, upto=source.row.last_event)
    amendments = [(e.id, e.data) for e in whole if isinstance(e.data, RunAmended)]

    def definition_at(position: int) -> str:
        later = bisect.bisect(amendments, position, key=lambda amendment: amendment[0])
        return amendments[later][1].previous if later < len(amendments) else source.row.definition

    scopes, failed = Scopes(), set[int]()
    for item, decided in fold(
        scopes,
        (event for event in cut.log[: cut.read] if cut.after_read[event.id - 1] is not None),
        cut.holds,
        team_at=lambda position: engine.team(source.tx, definition_at(position)),
        time_at=lambda position: cut.log[position - 1].time.timestamp(),
    ):
        if isinstance(item, Event) and isinstance(item.data, StepFailed):
            failed.add(item.data.step)
        failed -= {d.command.step for d in decided if isinstance(d.command, RetryStep)}
    failed |= {e.data.step for e in cut.log[cut.read :] if isinstance(e.data, StepFailed)}
    for scope in scopes.open.values():  # the time between the cut and now doesn't count
        if scope.working_since is not None:
            scope.worked += max(cut.log[-1].time.timestamp() - scope.working_since, 0)
            scope.working_since = None
    return scopes, definition_at(len(cut.log)), failed


def _copy_work(source: LockedRun, run: LockedRun, cut: Cut, failed: set[int]) -> list[CallRow]:
    """Copy the steps and their finished calls.

    Returns the `once` calls that were not copied, which the fork could therefore make again.
    """
    tx, end, copies = run.tx, len(cut.log), {}
    for step in steps.of_run(tx, source.row.id):
        if step.made_at > cut.read or step.delivery:
            continue
        is_over = (step.ended_at or end + 1) <= (cut.read if step.status == "cancelled" else end)
        changes: dict[str, Any] = {"position": min(step.position, end), "clashes": None}
        changes["state_at"] = step.state_at and min(step.state_at, end)
        if not is_over:
            changes |= dict.fromkeys(("ended_at", "due_at", "outage_since", "declined_by"))
            changes["guesses"] = None
            changes |= dict.fromkeys(("retries", "losses", "worked"), 0)
            changes |= {"status": "failed" if step.number in failed else "ready", "since": tx.now}
            changes["definition"] = run.row.definition
            changes["attempt"] = step.attempt + (step.epoch > 0)
        copies[step.number] = vars(step) | changes
    journal = calls.of_run(tx, source.row.id)
    kept = [call for call in journal if call.step in copies and cut.keeps(call)]
    to_replay = {number for number, step in copies.items() if step["status"] in ("ready", "failed")}
    begun = [call for call in journal if call.step in to_replay]
    copied_calls = journal_of_fork(begun, kept, cut.log, tx.now) + rows_as_asked(journal, kept)
    takers = {(call.step, call.place) for call in kept}
    signals.copy(tx, source.row.id, run.row.id, end, takers)
    for table, rows in ((tables.steps, copies.values()), (tables.calls, copied_calls)):
        if rows_of_fork := [row | {"run_id": run.row.id} for row in rows]:
            tx.insert(table, rows_of_fork)
    for step in steps.unfinished(tx, run.row.id):
        run.make_ready(step)
    copied = {id(call) for call in kept}
    own = [call for call in filter(calls.had_effect, journal) if id(call) not in copied]
    return [*own, *copy_batches(source, run, copied_calls, end), *effects_of_forks_above(source)]


def _copy_history(run: LockedRun, conversation: str, log: Log) -> None:
    """A fork is in no conversation, and outlives it. So it gets a copy of the earlier messages."""
    joining = history.joining_in(log)
    pointers, _ = conversations.pointers(
        run.tx, conversation, 0, joining[1].earlier if joining else 0
    )
    said = [
        each
        for entry in history.entries_for_agents(pointers)
        for each in entry
        if not is_private(each)
    ]
    start = start_of(log).model_copy(update={"history": tuple(said)})
    run.tx.update(tables.events, {"run_id": run.row.id, "number": 1}, {"data": start.encode()})


def _copy_requests(source: LockedRun, run: LockedRun, cut: Cut) -> None:
    closed = {
        e.data.request for e in cut.log if isinstance(e.data, RequestAnswered | RequestWithdrawn)
    }
    for request in requests.of_run(run.tx, source.row.id):
        opened = cut.log[request.opened - 1] if request.opened <= len(cut.log) else None
        if opened is None or request.id in closed or not isinstance(opened.data, RequestOpened):
            continue
        if request.step is not None:  # its step will ask again
            run.append(RequestWithdrawn(request=request.id), request.scope)
            continue
        deadline = request.deadline and run.tx.now + request.deadline - opened.time.timestamp()
        requests.create(
            run.tx,
            run_id=run.row.id,
            id=request.id,
            opened=request.opened,
            scope=request.scope,
            deadline=deadline,
        )
        run.row.open_requests += 1


def _start(engine: Engine, run: LockedRun, amendment: tuple[Team, StoredTeam, str] | None) -> None:
    advance(engine, run, Held())
    if amendment:
        team, stored, run.row.origin = amendment
        live_changes.amend(engine, run, team, stored)
        for step in steps.unfinished(run.tx, run.row.id):
            run.adopt_amendment(step)
    if Scopes.decode(run.row.flow_state).paused:
        run.append(RunResumed())
    advance(engine, run)
    if Scopes.decode(run.row.flow_state).open[0].failed:
        run.row.status = "failed"
        controls.resume(run)
    elif run.live and any(step.status == "failed" for step in steps.of_run(run.tx, run.row.id)):
        # The run had not failed yet, since other steps were still at work.
        run.append(RunResumed(after_failure=True))
        advance(engine, run)


def _would_repeat(source: str, later: Sequence[CallRow]) -> ConflictError:
    listed = [
        {"tool": call.name, "arguments": calls.arguments_text(call.request)} for call in later
    ]
    lines = "".join(f"\n  {call['tool']} {excerpt(call['arguments'], 200)}" for call in listed)
    return ConflictError(
        f"after that point, run {source!r} made `once` calls that a fork could make again:{lines}\n"
        "Fork from a later event, or allow it with repeat_effects=True or --repeat-effects.",
        code="FORK_REPEATS_EFFECTS",
        calls=listed,
    )
