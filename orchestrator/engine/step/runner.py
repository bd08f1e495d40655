"""The task `orchestrator.step`: claim a step, run its code, and store how the claim ended."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from orchestrator.core import direct_calls, jsontext
from orchestrator.core.edits import Edit
from orchestrator.core.errors import StepError
from orchestrator.core.events import CallbackDelivered, Fact
from orchestrator.core.step import CannotWait, ClaimLost, CodeMissing, DepsFailed, Outage, Park
from orchestrator.engine.run.locked_run import LockedRun, Notify
from orchestrator.engine.step import deliveries, endings, telemetry
from orchestrator.engine.step.claim import Claim, Host, PendingClaim, TimedOut, try_claim
from orchestrator.engine.step.frame_set import PutAside
from orchestrator.engine.step.retries import retry_after_outage, retry_or_fail
from orchestrator.engine.step.running_step import RunningStep
from orchestrator.engine.step.slots import Slot, StepCode, within
from orchestrator.engine.step.supervisor import supervise
from orchestrator.teams.kinds import KINDS

logger = logging.getLogger(__name__)


def run_step(
    host: Host, run_id: str, number: int, token: str, on_claim: Callable[[Claim], None]
) -> Slot[None]:
    """Run a step and then, where the dispatcher allows, the steps that its checkpoint makes.

    `token` stands for the host's slot. `on_claim` is given each claim before its code starts.
    """
    with host.engine.write_queues.turn(run_id):
        pending = _claim(host, run_id, number, token)
    while pending:
        on_claim(claim := Claim(host, pending))
        pending = yield from within(host.variables_of(claim.root_id).copy(), _traced(claim, token))


def _traced(claim: Claim, token: str) -> Slot[PendingClaim | None]:
    with telemetry.working_on(claim):
        return (yield from _work_on(claim, token))


def _claim(host: Host, run_id: str, number: int, token: str) -> PendingClaim | None:
    work = partial(try_claim, host, number=number, token=token)
    drafted = host.engine.draft(run_id, work)
    if not drafted and host.engine.catch_up(run_id, number):
        drafted = host.engine.draft(run_id, work)
    return drafted[0] if drafted else host.engine.change(run_id, work)


def _work_on(claim: Claim, token: str) -> Slot[PendingClaim | None]:
    """Run one claim to its end. Returns the next step, if the same commit has claimed it."""
    host, wanted = claim.host, set[int]()

    def end_and_claim_next(run: LockedRun) -> PendingClaim | None:
        made_before = run.row.last_step
        end(run, claim.fenced_step(run))
        first = next((sent for sent in run.outbox if (sent.step or 0) > made_before), None)
        if not (first and first.step and run.live and host.engine.dispatcher.may_skip(first)):
            return None
        if pending := try_claim(host, run, first.step, token):
            run.outbox.remove(first)
            wanted.add(first.step)
        return pending

    try:
        step = RunningStep(claim)
        code = StepCode(claim, partial(step.deps.around, _perform, claim, step))
        if claim.interrupted.done():
            code.body.set_exception(claim.interrupted.result())
        else:
            yield code
        end = _supervise(step, code.body)
        pending = claim.write_quickly(end_and_claim_next)
    except ClaimLost:
        logger.info("step %s of run %s was cancelled or taken over", claim.row.number, claim.run_id)
    else:
        if playback := host.services.playback:
            playback.claim_ended(claim)
        return pending
    # If only the commit's acknowledgement was lost, that step is ours and nobody else will run it.
    return _claim(host, claim.run_id, max(wanted), token) if wanted else None


def _supervise(step: RunningStep, body: Future[tuple[list[Fact], list[Edit]]]) -> endings.Ending:
    """Wait for the step's code, and choose the ending that fits what it returned or raised."""
    claim, journal = step.claim, step.calls
    engine, timeout = claim.host.engine, claim.row.timeout

    def failure(message: str, code: str, *, retry: bool = True) -> endings.Ending:
        return partial(retry_or_fail, engine, StepError(message, code=code, retry=retry))

    try:
        try:
            facts, changes = supervise(journal, body)
        finally:
            claim.ends_at = 0
            claim.host.abandon(body)
            step.deps.close_after(body)
    except ClaimLost:
        raise
    except Outage as outage:
        if claim.row.delivery:
            return failure(outage.message, "MODEL_UNAVAILABLE")
        return partial(retry_after_outage, outage, claim.host.services.outage)
    except Park as park:
        if claim.row.delivery and park.cause:  # a callback's trouble is never the run's
            return failure(park.cause.message, park.cause.code)
        return partial(endings.park, claim.shared.explained(park))
    except PutAside as aside:
        return partial(journal.put_aside, aside.is_guess)
    except CannotWait as wait:
        return failure(f"a callback can't wait for {wait.what}.", "TOOL_FAILED", retry=False)
    except CodeMissing as missing:
        return partial(endings.decline, engine, str(missing))
    except DepsFailed as failed:
        telemetry.failed(failed.error.code)
        return partial(retry_or_fail, engine, failed.error)
    except TimedOut:
        message = (
            f"it worked for over {timeout:g} s. Find what it waits for; or raise the `timeout` of "
            "its task, review or workflow, or else the team's `step_timeout`."
        )
        telemetry.failed("STEP_TIMEOUT")
        return failure(message, "STEP_TIMEOUT")
    except BaseException as error:  # sys.exit() in a policy is just an error
        expected = isinstance(error, StepError)
        telemetry.failed(StepError.of(error).code)
        logger.info(
            "step %s of run %s raised", claim.row.number, claim.run_id, exc_info=not expected
        )
        return partial(retry_or_fail, engine, error, attempt=journal.frames.attempt)
    return partial(endings.checkpoint, claim, facts, changes)


@direct_calls.inside_a_step()
def _perform(claim: Claim, step: RunningStep) -> tuple[list[Fact], list[Edit]]:
    work, fault_point = claim.work, claim.host.services.fault_point
    playback = claim.host.services.playback
    if playback and claim.row.delivery:
        return [CallbackDelivered(callback=work.agent)], []
    fault_point("before", "step", work.task or work.agent)
    if isinstance(work, Notify):
        with step.journal.function():
            return [deliveries.notify(step, work)], []
    step.calls.catch_up()
    with step.journal.function():
        done = KINDS[step.team.kind].perform(step.team, work, step)
    fault_point("after", "step", work.task or work.agent)
    if playback:
        playback.step_ends(claim)
    if claim.told_to_stop:
        raise claim.interrupted.result()
    facts = done if isinstance(done, list) else [done]
    for fact in facts:
        if problem := jsontext.size_problem(fact.encode()):
            raise StepError(f"its result can't be stored: {problem}", code="TOO_LARGE", retry=False)
    for call in step.calls.known.cancelled_outcomes():
        claim.shared.drop_changes_of(call)
    return facts, claim.shared.changes_of(step.state)
