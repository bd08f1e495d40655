"""Sending a signal. It joins the run's inbox, from which a step's `ctx.receive` takes it."""

from typing import Any

from orchestrator.core.errors import ConflictError
from orchestrator.core.waits import SignalReceived
from orchestrator.engine.run import step_waits
from orchestrator.engine.run.controls import has_ended
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import calls, signals

MAX_INBOX = 10_000


def send(run: LockedRun, name: str, data: Any, signal_id: str) -> bool:
    """Store a signal, and return whether its id is new. A repeated id changes nothing."""
    tx, run_id = run.tx, run.row.id
    if signals.has_id(tx, run_id, signal_id):
        return False
    if run.ended:
        raise has_ended(run, "signalled")
    if signals.count_untaken(tx, run_id) >= MAX_INBOX:
        raise ConflictError(
            f"run {run_id!r} has {MAX_INBOX:,} signals that nothing has received, which is the "
            "limit. Check their names against its `ctx.receive`, or send this one again later.",
            code="INBOX_FULL",
            run_id=run_id,
        )
    event = run.append(SignalReceived(name=name, data=data, id=signal_id))
    signals.add(tx, run_id, event.id, calls.escaped(name), signal_id)
    for step in step_waits.put_aside_steps(run):
        if calls.awaits_signal(tx, step, calls.escaped(name)):
            step_waits.wake(run, step)
    return True
