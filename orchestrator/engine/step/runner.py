"""The task `orchestrator.step`: claim a step, run its code, and store how the claim ended."""

import logging
import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from orchestrator.core import direct_calls, jsontext
from orchestrator.core.background import in_thread
from orchestrator.core.edits import Edit
from orchestrator.core.errors import CodeError, StepError
from orchestrator.core.events import (
    CallbackFailed,
    Fact,
    Failure,
    StepFailed,
    StepRetrying,
)
from orchestrator.core.step import ClaimLost, CodeMissing, Outage, Park
from orchestrator.engine.run import step_requests
from orchestrator.engine.run.coordinator import tell_flow
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun, Notify, about, about_claim
from orchestrator.engine.step import deliveries, outages, telemetry
from orchestrator.engine.step.claim import Claim, Taken, TimedOut, take
from orchestrator.engine.step.state_merge import StateConflict
from orchestrator.store import calls, steps, upkeep
from orchestrator.store.tables import StepRow
from orchestrator.teams.kinds import KINDS

if TYPE_CHECKING:
    from orchestrator.engine.worker.worker import Worker

logger = logging.getLogger(__name__)

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 60.0
_DECLINED_SECONDS = 0.2

Ending = Callable[[LockedRun, StepRow], None]
"""How a claim ended, as the change that records it."""


def run_step(worker: "Worker", run_id: str, number: int) -> None:
    """Where the dispatcher allows, it goes on with the steps that its checkpoints make."""
    with worker.slot() as token:
        taken = _take(worker, run_id, number, token)
        while taken:
            worker.hold(token, claim := Claim(worker, taken))
            with telemetry.working_on(claim):
                taken = _work_on(claim, token)


def _take(worker: "Worker", run_id: str, number: int, token: str) -> Taken | None:
    work = partial(take, worker, number=number, token=token)
    drafted = worker.engine.draft(run_id, work)
    return drafted[0] if drafted else worker.engine.change(run_id, work)


def _work_on(claim: Claim, token: str) -> Taken | None:
    """Returns the next step, if it was claimed in the commit that ended this one."""
    worker, wanted = claim.worker, set[int]()

    def end_and_take_next(run: LockedRun) -> Taken | None:
        made_before = run.row.last_step
        end(run, claim.fenced_step(run))
        first = next((sent for sent in run.outbox if (sent.step or 0) > made_before), None)
        if not (first and first.step and run.live and worker.engine.dispatcher.may_skip(first)):
            return None
        if taken := take(worker, run, first.step, token):
            run.outbox.remove(first)
            wanted.add(first.step)
        return taken

    try:
        end = _supervise(claim)
        return claim.write_quickly(end_and_take_next)
    except ClaimLost:
        logger.info("step %s of run %s was cancelled or taken over", claim.row.number, claim.run_id)
    # If only the commit's acknowledgement was lost, that step is ours and nobody else will run it.
    return _take(worker, claim.run_id, max(wanted), token) if wanted else None


def _supervise(claim: Claim) -> Ending:
    """Run the step's code on a thread of its own, so that code which hangs can be left behind."""
    engine, timeout = claim.worker.engine, claim.row.timeout
    try:
        if claim.interrupted.done():
            raise claim.interrupted.result()
        body = in_thread(lambda: _perform(claim), "orchestrator-step")
        try:
            facts, changes = claim.wait(body, timeout - claim.row.worked)
        finally:
            claim.ends_at = 0
            claim.worker.leave_behind(body)
    except ClaimLost:
        raise
    except Outage as outage:
        if claim.row.delivery:
            return partial(fail, engine, StepError(outage.message, code="MODEL_UNAVAILABLE"))
        return partial(outages.ride_out, outage, claim.worker.services.outage)
    except Park as park:
        if claim.row.delivery and park.cause:  # a callback's trouble is never the run's
            return partial(fail, engine, StepError(park.cause.message, code=park.cause.code))
        return partial(_park, claim.shared.explained(park))
    except step_requests.Asking as asked:
        if claim.row.delivery:  # nobody is asked about a run that may have ended
            message = f"a callback can't wait for a person. {asked.question.prompt}"
            return partial(fail, engine, StepError(message, code="TOOL_FAILED", retry=False))
        return partial(_ask, engine, asked)
    except CodeMissing as missing:
        return partial(_decline, engine, str(missing))
    except TimedOut:
        message = (
            f"it worked for over {timeout:g} s. Find what it waits for; or raise the `timeout` of "
            "its task or review, or else the team's `step_timeout`."
        )
        telemetry.failed("STEP_TIMEOUT")
        return partial(fail, engine, StepError(message, code="STEP_TIMEOUT"))
    except BaseException as error:  # sys.exit() in a policy is just an error
        expected = isinstance(error, StepError)
        telemetry.failed(StepError.of(error).code)
        logger.info(
            "step %s of run %s raised", claim.row.number, claim.run_id, exc_info=not expected
        )
        return partial(fail, engine, error, forget=tuple(claim.last_failures))
    return partial(_checkpoint, claim, facts, changes)


@direct_calls.step_at_work()
def _perform(claim: Claim) -> tuple[list[Fact], list[Edit]]:
    work, fault_point = claim.work, claim.worker.services.fault_point
    fault_point("before", "step", work.task or work.agent)
    if isinstance(work, Notify):
        return [deliveries.notify(claim, work)], []
    try:
        done = KINDS[claim.team.kind].perform(claim.team, work, claim)
    finally:
        if claim.held_to is not None:
            raise claim.held_to
    fault_point("after", "step", work.task or work.agent)
    if claim.told_to_stop:
        raise claim.interrupted.result()
    facts = done if isinstance(done, list) else [done]
    for fact in facts:
        if problem := jsontext.size_problem(fact.encode()):
            raise StepError(f"its result can't be stored: {problem}", code="TOO_LARGE", retry=False)
    return facts, claim.shared.changes_of(claim.state)


def _checkpoint(
    claim: Claim, facts: list[Fact], changes: list[Edit], run: LockedRun, step: StepRow
) -> None:
    engine = claim.worker.engine
    try:
        if step.delivery:  # a callback is no part of the work, and may run after it has ended
            claim.shared.drop(changes, run, step)
        elif changes or claim.shared.has_clashed:
            log = engine.recall.log(run, run.found_events)
            if not claim.shared.merge(changes, log, run, step):
                return
    except StateConflict as conflict:
        _park(conflict, run, step)
        return
    except StepError as error:
        fail(engine, error, run, step)
        return
    last = run.row.last_event + len(facts)
    steps.update(run.tx, step, status="done", claim_token=None, ended_at=last)
    if step.delivery:
        deliveries.ended(run, step, facts[-1])
        return
    for fact in facts:
        run.append(fact, step.scope)
    tell_flow(engine, run)


def fail(
    engine: Engine, raised: BaseException, run: LockedRun, step: StepRow, forget: Iterable[str] = ()
) -> None:
    """End an attempt. The journal stays, less the failed calls that brought it to an end."""
    causes = (cause.place for cause in _causes(raised) if isinstance(cause, StepError))
    for place in {*forget, *filter(None, causes)}:
        calls.forget_failure(run.tx, step, place)
    error = StepError.of(raised)
    details = {**about_claim(step), "attempt": step.attempt, "error": Failure.of(error)}
    if error.retry and step.retries < step.max_retries:
        delay = _backoff(step.retries, seed=f"{run.row.nonce}/{step.number}/{step.attempt}")
        run.append(StepRetrying(**details, delay=delay), step.scope)
        run.park(step, delay, attempt=step.attempt + 1, retries=step.retries + 1, worked=0)
        return
    steps.update(run.tx, step, status="failed")
    if step.delivery:
        deliveries.ended(run, step, CallbackFailed(**about(step), error=Failure.of(error)))
    else:
        run.append(StepFailed(**details), step.scope)
        tell_flow(engine, run)


def _ask(engine: Engine, question: step_requests.Asking, run: LockedRun, step: StepRow) -> None:
    step_requests.put_aside(question, run, step)
    tell_flow(engine, run)


def _park(park: Park, run: LockedRun, step: StepRow) -> None:
    if isinstance(park, StateConflict) and run.live:  # else nobody is told, so it must come again
        steps.update(run.tx, step, **park.columns)
    if park.cause is not None:
        run.pause(park.cause)
    run.park(step, park.delay, worked=step.worked + run.tx.now - (step.claimed_at or run.tx.now))


def _decline(engine: Engine, reason: str, run: LockedRun, step: StepRow) -> None:
    """Leave the step to a worker that has its code, or pause the run if every one has said no."""
    declined = {*jsontext.decode(step.declined_by or "[]"), step.worker}
    serving = upkeep.serving(run.tx, step.queue)  # first, since a draft can't tell who attends
    if run.row.attended_until > run.tx.now:
        others = run.row.attended_by not in declined
    else:
        others = bool(serving - declined)
    if others:
        run.park(step, _DECLINED_SECONDS, declined_by=jsontext.encode(sorted(declined)))
        return
    message = f"no worker can run this step: {reason}. Start one with that code."
    if step.delivery:
        fail(engine, StepError(message, code=CodeError.code), run, step)
    else:
        run.pause(Failure(code=CodeError.code, message=message))
        run.park(step, declined_by=jsontext.encode(sorted(declined)))


def _backoff(retries: int, seed: str) -> float:
    """Doubles each time, with jitter so that runs which failed together don't retry together."""
    delay: float = min(FIRST_BACKOFF_SECONDS * 2 ** min(retries, 20), LONGEST_BACKOFF_SECONDS)
    return round(delay * random.Random(seed).uniform(0.8, 1.2), 3)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    pending = [error]
    while pending:
        if (error := pending.pop()) is not None and id(error) not in seen:
            seen.add(id(error))
            yield error
            pending += [error.__cause__, error.__context__]
            pending += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
