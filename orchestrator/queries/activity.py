"""What a run is doing at this moment, for displays."""

from dataclasses import dataclass
from datetime import datetime

from orchestrator.core.definitions.model import Usage
from orchestrator.core.operations import StepInfo
from orchestrator.core.result import LIVE
from orchestrator.core.tenants import CAPPED
from orchestrator.engine.run.locked_run import work_of
from orchestrator.queries import conversations
from orchestrator.queries.tenants import PlaceWait, place_wait
from orchestrator.queries.waits import OpenWait, asleep_until, waits_of
from orchestrator.store import batches, calls, requests, runs, steps, upkeep
from orchestrator.store.tables import RunRow, StepRow
from orchestrator.store.transaction import Transaction


@dataclass(frozen=True)
class OpenStep:
    number: int
    who: str
    status: str
    detail: str


@dataclass(frozen=True)
class Activity:
    steps: list[OpenStep]
    usage: Usage
    unserved: bool
    start_at: datetime | None
    waits: list[OpenWait]
    is_asleep: bool
    """Whether it has nothing to do until a sleep ends."""
    place_wait: PlaceWait | None
    conversation: str | None
    run_ahead: str | None
    """The run of its conversation that must end before it begins."""


def activity_of(tx: Transaction, run: RunRow, usage: Usage | None = None) -> Activity:
    """A caller that has the `usage` gives it, since adding up a wide tree's is slow."""
    unfinished = steps.unfinished(tx, run.id)
    waits = waits_of(tx, run.id, unfinished)
    return Activity(
        steps=[_described(tx, run, step, waits) for step in unfinished],
        usage=calls.usage(tx, run) if usage is None else usage,
        unserved=is_unserved(tx, run),
        start_at=runs.moment(run.start_at) if run.start_at and run.start_at > tx.now else None,
        waits=waits,
        is_asleep=asleep_until(tx, run) is not None,
        place_wait=place_wait(tx, run),
        conversation=conversations.id_of(tx, run),
        run_ahead=conversations.run_ahead(tx, run),
    )


def is_unserved(tx: Transaction, run: RunRow) -> bool:
    """Return whether the run has work to do, and no process is there to do it."""
    return is_unattended(tx, run) and asleep_until(tx, run) is None and not place_wait(tx, run)


def is_unattended(tx: Transaction, run: RunRow) -> bool:
    """Return whether no process is there for a live run, whose work may come only after a sleep."""
    root = runs.find(tx, run.root_id) if run.root_id and run.status in LIVE else None
    if run.status not in LIVE or (root or run).attended_until > tx.now:
        return False
    return run.local or not upkeep.serving(tx, run.queue)


def _described(tx: Transaction, run: RunRow, step: StepRow, waits: list[OpenWait]) -> OpenStep:
    now = tx.now
    if step.status == "running":
        detail = f"on {step.worker} for {now - (step.claimed_at or now):.0f} s"
    elif step.status == "ready":
        detail = f"waiting for a worker of the queue {step.queue} for {now - step.since:.0f} s"
        detail += "" if upkeep.serving(tx, step.queue) else ", and it has none"
    elif step.status == "asking":
        names = [wait.signal for wait in waits if wait.step == step.number and wait.signal]
        is_asking = any(r.step == step.number for r in requests.of_run(tx, step.run_id, "open"))
        awaited = ["a person"] * is_asking + ["a signal"] * bool(names)
        detail = f"waiting for {' and '.join(awaited) or 'a reply'}"
    elif step.status == "sleeping":
        has_children = batches.open_places(tx, step)
        detail = "waiting for its children" if has_children else "holding no worker while it sleeps"
    elif step.status == "queued":
        detail = "behind another callback"
    elif step.due_at is not None:
        detail = f"due in {max(step.due_at - now, 0):.0f} s"
    elif run.error_code == CAPPED:
        detail = "until its tenant's budget is raised or renews"
    elif run.gate is not None and run.status in LIVE:
        detail = "until the run has a place"
    else:
        detail = "until the run is resumed"
    return OpenStep(
        step.number, work_of(step).who, step.status, f"{detail}, attempt {step.attempt}"
    )


def steps_of(tx: Transaction, run: RunRow) -> list[StepInfo]:
    return [
        StepInfo(
            **{
                name: getattr(step, name)
                for name in ("number", "type", "scope", "status", "attempt", "queue", "worker")
            },
            agent=(work := work_of(step)).agent,
            task=work.task,
            claimed_at=runs.moment(step.claimed_at) if step.claimed_at else None,
            since=runs.moment(step.since),
        )
        for step in steps.of_run(tx, run.id)
    ]
