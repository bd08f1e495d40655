"""The ways in which a claim ends, each as the change that records it. `retries` has the others."""

from collections.abc import Callable

from orchestrator.core import jsontext
from orchestrator.core.edits import Edit
from orchestrator.core.errors import CodeError, StepError
from orchestrator.core.events import Fact, Failure
from orchestrator.core.step import Park
from orchestrator.engine.run import interrupts, step_waits
from orchestrator.engine.run.coordinator import advance
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.step import deliveries
from orchestrator.engine.step.claim import Claim
from orchestrator.engine.step.retries import retry_or_fail
from orchestrator.engine.step.state_merge import StateConflict
from orchestrator.store import steps, upkeep
from orchestrator.store.tables import StepRow

Ending = Callable[[LockedRun, StepRow], None]

_DECLINED_SECONDS = 0.2


def checkpoint(
    claim: Claim, facts: list[Fact], changes: list[Edit], run: LockedRun, step: StepRow
) -> None:
    """Store the step's result and its changes to the state, and let the flow act on them."""
    engine = claim.host.engine
    try:
        if step.delivery:  # a callback is no part of the work, and may run after it has ended
            claim.shared.drop(changes, run, step)
        elif changes or claim.shared.has_clashed:
            log = engine.cache.logs.outline(run, run.found_events)
            if not claim.shared.merge(changes, log, run, step):
                return
    except StateConflict as conflict:
        park(conflict, run, step)
        return
    except StepError as error:
        retry_or_fail(engine, error, run, step)
        return
    step_waits.withdraw(run, step)
    last = run.row.last_event + len(facts)
    steps.update(run.tx, step, status="done", claim_token=None, ended_at=last)
    if step.delivery:
        deliveries.ended(run, step, facts[-1])
        return
    run.note_progress()
    for fact in facts:
        run.append(fact, step.scope)
    advance(engine, run)


def park(reason: Park, run: LockedRun, step: StepRow) -> None:
    """Leave the step to wait for a time, or until the run is resumed."""
    # A run that has halted can't report the conflict, so the step must meet it again later.
    if isinstance(reason, StateConflict) and run.live:
        steps.update(run.tx, step, **reason.columns)
    if reason.cause is not None:
        run.pause(reason.cause)
    worked = step.worked + run.tx.now - (step.claimed_at or run.tx.now)
    run.park(step, reason.delay, reason.why, worked=worked)
    if run.row.is_interrupted:
        interrupts.cancel_when_settled(run)


def decline(engine: Engine, reason: str, run: LockedRun, step: StepRow) -> None:
    """Leave the step to a worker that has its code, or pause the run if every one has said no."""
    declined = {*jsontext.decode(step.declined_by or "[]"), step.worker}
    # This read comes first to rule out a draft, whose `attended_until` may be stale.
    serving = upkeep.serving(run.tx, step.queue)
    if run.row.attended_until > run.tx.now:
        others = run.row.attended_by not in declined
    else:
        others = bool(serving - declined)
    if others:
        why = f"a worker that has its code: {reason}"
        run.park(step, _DECLINED_SECONDS, why, declined_by=jsontext.encode(sorted(declined)))
        return
    message = f"no worker can run this step: {reason}. Start one with that code."
    if step.delivery:
        retry_or_fail(engine, StepError(message, code=CodeError.code), run, step)
    else:
        run.pause(Failure(code=CodeError.code, message=message))
        run.park(step, declined_by=jsontext.encode(sorted(declined)))
