"""Interrupting a run for its conversation's next message.

It starts no new call. Once no tool is at work and no `once` call is in doubt in its tree, it is
cancelled, which aborts its model calls.
"""

from orchestrator.core.events import RunCancelled
from orchestrator.engine.run import batch_changes, controls
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import calls

_SECONDS_BETWEEN_LOOKS = 1.0


def interrupt(run: LockedRun) -> None:
    run.row.is_interrupted = True
    if run.row.parent_id is not None:
        return
    if run.row.has_open_batches:  # its children must have their orders before it looks
        batch_changes.order_all_below(run, "interrupt")
        run.wake()
    else:
        cancel_when_settled(run)


def cancel_when_settled(run: LockedRun) -> None:
    if run.ended or run.row.parent_id is not None:
        return
    at_work, in_doubt = calls.unfinished_tools(run.tx, run.row)
    if not (at_work or in_doubt):
        controls.cancel(run, RunCancelled(interrupted=True))
    elif at_work or run.live:  # else it waits for a person, whose reply wakes it
        run.wake_at(run.tx.now + _SECONDS_BETWEEN_LOOKS)
