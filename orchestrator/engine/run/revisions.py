"""Moving a run to another revision of its team: an operator's, or its parent's."""

import logging
from collections.abc import Callable

from orchestrator.core.definitions.team import Team
from orchestrator.core.events import RunAmended
from orchestrator.engine.run import step_waits
from orchestrator.engine.run.locked_run import PUT_ASIDE, LockedRun, work_of
from orchestrator.store import batches, runs, steps, windows
from orchestrator.store.transaction import Transaction
from orchestrator.teams import nested_flows
from orchestrator.teams.scopes import Scopes

logger = logging.getLogger(__name__)

TeamOf = Callable[[Transaction, str], Team]


def move_to(run: LockedRun, team: Team, digest: str, scopes: Scopes) -> str:
    """Make a stored definition the run's own. Returns the one that it had."""
    previous, run.row.definition = run.row.definition, digest
    runs.add_revisions(run.tx, run.row.id, (previous, digest))
    _move_to_their_queues(run, team, scopes)
    _amend_lasting_steps(run, team, scopes)
    return previous


def follow_parent(run: LockedRun, team_of: TeamOf) -> None:
    """Give a failed child its parent's amendment, unless it has been amended by itself."""
    tx, row = run.tx, run.row
    batch = batches.find(tx, row.batch or "")
    if batch is None or batch.definition == row.definition:
        return
    team, scopes = team_of(tx, batch.definition), Scopes.decode(row.flow_state)
    amended = windows.of_types(tx, row.id, [RunAmended.type], upto=run.found_events)
    has_its_own = any(isinstance(e.data, RunAmended) and not e.data.by_parent for e in amended)
    if has_its_own or not team.follows_its_parent:
        return
    for problem in nested_flows.amendment_problems(team_of(tx, row.definition), team, scopes):
        logger.warning("run %r can't take its parent's amendment: %s", row.id, problem.message)
        return
    previous = move_to(run, team, batch.definition, scopes)
    row.origin, row.local = batch.origin, row.local or batch.local
    run.append(RunAmended(definition=batch.definition, previous=previous, by_parent=True))


def _move_to_their_queues(run: LockedRun, team: Team, scopes: Scopes) -> None:
    """Move waiting steps to the new team's queues, since the old ones may have no worker."""
    for step in steps.of_run(run.tx, run.row.id):
        if step.status in ("ready", "parked", *PUT_ASIDE, "failed") and step.scope in scopes.open:
            path = scopes.open[step.scope].path
            queue = nested_flows.queue_of(team, path, work_of(step)) or run.row.queue
            if queue != step.queue:
                steps.update(run.tx, step, queue=queue)
                if step.status == "ready":
                    run.make_ready(step)


def _amend_lasting_steps(run: LockedRun, team: Team, scopes: Scopes) -> None:
    """Give the new team to steps that no later one follows, or it would never take effect."""
    for step in steps.unfinished(run.tx, run.row.id):
        if step.scope in scopes.open and not step.delivery:
            kind, own, _ = nested_flows.flow_of(team, scopes.open[step.scope])
            if kind.amended_limits is not None:
                max_retries, timeout = kind.amended_limits(own)
                limits = {"max_retries": max_retries, "timeout": timeout}
                steps.update(run.tx, step, definition=run.row.definition, **limits)
            elif work_of(step).restarts_when_amended:
                steps.update(run.tx, step, definition=run.row.definition)
                step_waits.wake(run, step)
