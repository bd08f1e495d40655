"""Where it is decided whether a step is retried, and after how long.

There are three cases: its code raised, a provider or MCP server is down, or its worker died. Only
the first counts against the step's `max_retries`. Before any of them, a model call makes a few
quick tries of its own, in `agents/model_calls.py`.
"""

import random
from collections.abc import Sequence

from orchestrator.core.definitions.mcp import ServerUnavailable
from orchestrator.core.errors import StepError
from orchestrator.core.events import (
    CallbackFailed,
    Failure,
    ModelUnavailable,
    StepFailed,
    StepLost,
    StepRetrying,
)
from orchestrator.core.step import Outage, ServerOutage
from orchestrator.engine.run import step_waits
from orchestrator.engine.run.coordinator import advance
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun, claim_fields, step_fields
from orchestrator.engine.step import deliveries, second_tries
from orchestrator.engine.step.forgotten import FailedAttempt, forget
from orchestrator.engine.step.second_tries import Followed
from orchestrator.store import batches, calls, steps
from orchestrator.store.tables import StepRow

FIRST_BACKOFF_SECONDS = 0.5
FIRST_OUTAGE_BACKOFF_SECONDS = 2.0
LONGEST_BACKOFF_SECONDS = 60.0
MAX_LOSSES = 5


def retry_or_fail(
    engine: Engine,
    raised: BaseException,
    run: LockedRun,
    step: StepRow,
    attempt: FailedAttempt | None = None,
) -> None:
    """End an attempt that raised: retry if the error allows it and retries are left, or else fail.

    The journal is kept, except for the failed calls behind the error, which are made again.
    """
    forgotten = forget(run.tx, step, raised, attempt or FailedAttempt())
    error = StepError.of(raised)
    kept, is_approved = forgotten.kept, forgotten.reply is True
    may_ask = not (step.delivery or any(each.is_handled for each in kept))
    # A person is asked only once a retry or a resume has come to the failure again.
    is_met_again = any(each.failure.attempt < step.attempt for each in kept)
    if may_ask and is_met_again and forgotten.reply is None:
        second_tries.ask(run, step, kept)
        advance(engine, run)
        return
    second_tries.withdraw(run, step)
    if kept:
        error = _with_way_on(error, kept, may_ask=may_ask)
    details = {**claim_fields(step), "attempt": step.attempt, "error": Failure.of(error)}
    # A child has had retries of its own.
    may_retry = error.retry and not forgotten.has_child and step.retries < step.max_retries
    if is_approved or (may_retry and forgotten.reply is None):
        delay = _backoff(step.retries, seed=f"{run.row.nonce}/{step.number}/{step.attempt}")
        run.append(StepRetrying(**details, delay=delay), step.scope)
        why = f"attempt {step.attempt + 1}, after {error.code}"
        retries = 0 if is_approved else step.retries + 1
        run.park(step, delay, why, attempt=step.attempt + 1, retries=retries, worked=0)
        if not step.delivery:  # a team that is stopping wants no retry
            advance(engine, run)
        return
    steps.update(run.tx, step, status="failed")
    step_waits.withdraw(run, step)
    if run.row.has_children:  # a resume then tries their failures again too
        batches.drop_unseen_ends(run.tx, step)
    if step.delivery:
        deliveries.ended(run, step, CallbackFailed(**step_fields(step), error=Failure.of(error)))
    else:
        run.append(StepFailed(**details), step.scope)
        advance(engine, run)


def _with_way_on(error: StepError, kept: Sequence[Followed], *, may_ask: bool) -> StepError:
    effect = calls.unescaped(max(kept, key=lambda each: each.is_handled).effect.name)
    way_on = (
        "A retry or a resume asks a person whether to make it again."
        if may_ask
        else "It stands for good. To go on, have the function catch it and not raise, then resume."
    )
    message = f"{error} (The failure is kept, since {effect} has taken effect after it. {way_on})"
    return StepError(message, code=error.code, retry=error.retry)


def retry_after_outage(outage: Outage, patience: float, run: LockedRun, step: StepRow) -> None:
    """Park the step until the server may be back. After `patience` seconds, pause the run."""
    is_mcp = isinstance(outage, ServerOutage)
    since = run.tx.now if step.outage_since is None else step.outage_since
    lasted = run.tx.now - since
    if lasted + (outage.delay or 0) >= patience:
        message = f"{outage.message} It was waited for {lasted:.0f} s. Resume once it is back."
        code = "MCP_UNAVAILABLE" if is_mcp else "MODEL_UNAVAILABLE"
        run.pause(Failure(code=code, message=message))
        run.park(step, outage_since=None, worked=0)
        return
    # Waiting as long as it has lasted doubles the wait, with no counter to store.
    jitter = random.Random(f"{run.row.nonce}/{step.number}/{step.epoch}").uniform(1, 1.2)
    backoff = min(max(lasted, FIRST_OUTAGE_BACKOFF_SECONDS), LONGEST_BACKOFF_SECONDS) * jitter
    delay = round(outage.delay or min(backoff, patience - lasted), 3)
    kind = ServerUnavailable if is_mcp else ModelUnavailable
    run.append(kind(**step_fields(step), message=outage.message, delay=delay), step.scope)
    why = f"{'an MCP server' if is_mcp else 'a provider'} that is down: {outage.message}"
    run.park(step, delay, why, outage_since=since, worked=0)


def retry_after_lost_worker(engine: Engine, run: LockedRun, step: StepRow) -> None:
    """Offer the step again at once, unless it may be what kills its workers."""
    run.append(StepLost(**claim_fields(step)), step.scope)
    if step.losses + 1 < MAX_LOSSES:
        run.park(step, losses=step.losses + 1)
        return
    message = (
        f"{MAX_LOSSES} workers died while running it, so it may be what kills them. "
        "Look for a crash, an exit or too much memory in its code, then resume the run."
    )
    retry_or_fail(engine, StepError(message, code="WORKER_LOST", retry=False), run, step)


def _backoff(retries: int, seed: str) -> float:
    """The delay doubles each time. Jitter spreads out the runs that failed together."""
    delay: float = min(FIRST_BACKOFF_SECONDS * 2 ** min(retries, 20), LONGEST_BACKOFF_SECONDS)
    return round(delay * random.Random(seed).uniform(0.8, 1.2), 3)
