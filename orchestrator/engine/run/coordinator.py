"""The coordinator, and the model of the whole system.

A *team* is an immutable value. A *run* is one execution of it: a row of state and an append-only
log of *events*. The coordinator reads the run's new events, asks the team's pure *flow* what
happens next, and makes *steps*. A step is one Celery task, and the only place where user code
runs or a model is called. Its result is an event, which brings the coordinator back.

    submit -> coordinate -> step -> checkpoint -> coordinate -> step -> ... -> result
                  ^          claim, model call > journal, tool call > journal, ...
                  answer, resume; the sweep: due steps and timers, expired leases, lost messages

The database is the truth, and messages only say where to look. A checkpoint, its decision and
the next steps commit together, under the run's lock, so a crash leaves all of them or none.
"""

import logging
from dataclasses import replace
from typing import assert_never

from orchestrator.core import jsontext
from orchestrator.core.commands import (
    Ask,
    Cancel,
    Emit,
    EngineCommand,
    Finish,
    RetryStep,
    StartStep,
)
from orchestrator.core.definitions import placeholders
from orchestrator.core.errors import describe
from orchestrator.core.events import Failure, Held, RunCompleted, RunFailed, TimerFired, start_of
from orchestrator.core.transcript import StopRequested
from orchestrator.engine.run import (
    batch_changes,
    children,
    conversations,
    gate,
    idleness,
    interrupts,
    replies,
    step_waits,
)
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.fold import HoldChange, fold, hold_changes
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.teams.scopes import Scopes

logger = logging.getLogger(__name__)


def coordinate(engine: Engine, run_id: str) -> None:
    """Advance a run, as the task `orchestrator.coordinate` does. There may be nothing to do."""
    engine.change(run_id, lambda run: advance(engine, run))


def advance(engine: Engine, run: LockedRun, hold: Held | None = None) -> None:
    """Give the flows what is unread or due, carry out their commands, and set the next wake-up.

    With a `hold`, the flows read but start nothing, since no process may be executing the run.
    `fold` explains holds.
    """
    _decide(engine, run, hold)
    if run.row.is_interrupted:
        interrupts.cancel_when_settled(run)
    elif not hold and conversations.must_make_way(run, engine.team):
        run.append(StopRequested(reason="The user has written again"))
        _decide(engine, run, hold)


def _decide(engine: Engine, run: LockedRun, hold: Held | None) -> None:
    replies.apply_defaults(run)
    next_wait = step_waits.wake_due(run)
    children.hear_reports(engine, run)
    run.row.woken_at = run.row.due_at = run.row.is_asleep = None
    if run.ended:
        return
    if run.row.is_paused_below:
        run.show_status("running")
    if not hold and (run.row.start_at or 0) > run.tx.now:
        run.wake_at(run.row.start_at)
        return
    if not (hold or (conversations.lets_in(run, engine.team) and gate.lets_in(run))):
        return
    scopes = Scopes.decode(run.row.flow_state)
    while _react(engine, run, scopes, hold) and not run.ended:
        due, scope = scopes.next_timer() or (None, 0)
        if due is None or due > run.tx.now:
            run.wake_at(due, next_wait, replies.next_deadline(run))
            open_batches = children.tend(engine, run)
            if hold:
                run.stop_waiting()
            else:
                idleness.mark_if_idle(run, open_batches, has_timer=next_wait is not None)
            return
        run.append(TimerFired(seconds=scopes.open[scope].timer or 0), scope)
    batch_changes.drop_unwanted(run)


def _react(engine: Engine, run: LockedRun, scopes: Scopes, hold: Held | None) -> bool:
    """Give the flows the unread events, and do as they say. Returns False if a flow raised."""
    team = engine.team(run.tx, run.row.definition)
    events = engine.cache.logs.unread(run)
    holds = _new_hold_changes(run, scopes, hold)
    try:
        folded = fold(scopes, events, holds, team_at=lambda _: team, time_at=lambda _: run.tx.now)
        commands = [command for _, decided in folded for command in decided]
        run.row.flow_state = scopes.encode()
    except Exception as error:
        # The step's result still commits: a bug of ours must not cost work that was paid for.
        logger.exception("the flow of run %s raised", run.row.id)
        message = f"the {team.kind}'s flow raised {describe(error)}. Upgrade, then resume the run."
        run.pause(Failure(code="FLOW_ERROR", message=message))
        return False
    if run.row.status != "paused" and not hold:
        run.row.status = "running"
    if holds:
        run.row.holds = jsontext.encode([*hold_changes(run.row), *holds])
    run.is_deciding = True
    for scoped in commands:
        _carry_out(engine, run, scoped.scope, scoped.command)
    run.is_deciding = False
    run.row.last_read = run.row.last_event
    return True


def _new_hold_changes(run: LockedRun, scopes: Scopes, hold: Held | None) -> list[HoldChange]:
    """A hold starts before the unread events, and a release comes after them."""
    if hold:
        return [HoldChange(run.row.last_read, hold.unbegun)]
    return [HoldChange(run.row.last_event)] if scopes.held else []


def _carry_out(engine: Engine, run: LockedRun, scope: int, command: EngineCommand) -> None:
    match command:
        case Emit(fact):
            run.append(fact, scope)
        case StartStep():
            run.add_step(command, scope)
        case RetryStep():
            run.retry_step(command)
        case Ask():
            run.open_request(_with_criteria(engine, run, command), scope)
        case Cancel():
            run.cancel_work(scope)
        case Finish(error) if error is not None:
            run.set_status("failed", RunFailed(error=error), error)
        case Finish():
            run.set_status("completed", RunCompleted())
        case _:
            assert_never(command)


def _with_criteria(engine: Engine, run: LockedRun, ask: Ask) -> Ask:
    if not ask.criteria:
        return ask
    rules = placeholders.fill(ask.criteria, start_of(engine.cache.logs.outline(run, 1)).inputs)
    prompt = f"{ask.question.prompt} It must meet these rules:\n{rules}"
    return replace(ask, question=ask.question.model_copy(update={"prompt": prompt}))
