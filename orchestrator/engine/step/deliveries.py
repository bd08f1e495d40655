"""A *delivery* is a step that runs a callback. They run in order, whatever the run's status."""

from orchestrator.agents.context import site_for
from orchestrator.agents.functions import call_function
from orchestrator.core import jsontext
from orchestrator.core.code import Reference
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.events import CallbackDelivered, Fact
from orchestrator.core.operations import Notification
from orchestrator.engine.run.locked_run import LockedRun, Notify
from orchestrator.engine.step.running_step import RunningStep
from orchestrator.store import runs, steps, trees
from orchestrator.store.tables import RunRow, StepRow
from orchestrator.store.transaction import Transaction

_RETRIES_WORTH_WAITING_FOR = 3
_CHILDREN_LOOKED_AT = 20


def ended(run: LockedRun, step: StepRow, fact: Fact) -> None:
    """Record how a delivery ended, without telling the flow, and start the next."""
    run.append(fact, step.scope)
    run.row.deliveries -= 1
    if run.row.deliveries:
        run.make_ready(steps.first_queued(run.tx, run.row.id))


def are_imminent(tx: Transaction, run: RunRow) -> bool:
    """Whether deliveries are due soon enough for an embedded process to wait for them.

    One that keeps failing is left in the database for later.
    """
    if run.has_children and any(
        _are_imminent(tx, child) for child in trees.delivering(tx, run.id, _CHILDREN_LOOKED_AT)
    ):
        return True
    return _are_imminent(tx, run)


def _are_imminent(tx: Transaction, run: RunRow) -> bool:
    return bool(run.deliveries) and not any(
        step.delivery and step.retries > _RETRIES_WORTH_WAITING_FOR and (step.due_at or 0) > tx.now
        for step in steps.unfinished(tx, run.id)
    )


def notify(step: RunningStep, work: Notify) -> CallbackDelivered:
    """Tell the run's `notify` target, a Celery task or a function, that the run has halted."""
    claim, run_id = step.claim, step.run_id
    notice = Notification(
        run_id=run_id,
        event_id=work.event,
        team=step.team.name,
        status=work.status,
        error=work.error,
        labels=claim.read(lambda tx: runs.labels_of(tx, [run_id]))[run_id],
        tenant=step.tenant,
    )
    target = jsontext.decode(claim.run_row.notify or "{}")
    if "task" in target:
        claim.host.services.send_task(target["task"], jsontext.plain(notice.model_dump()))
    else:
        site = site_for(step, step.team, Agent(work.agent))
        call_function(site, Reference(target["function"]), notice)
    return CallbackDelivered(callback=work.agent)
