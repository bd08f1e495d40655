"""Changes to a run in progress: a message, new state, an amended team, or a request to stop."""

from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.core import state
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import ConflictError, UsageError, refuse, unknown
from orchestrator.core.events import Event, Fact, Held, RunAmended
from orchestrator.core.messages import Message
from orchestrator.core.state import StateChanged
from orchestrator.core.transcript import MessageReceived, StopRequested
from orchestrator.engine.run import revisions, stored_team, tree_controls
from orchestrator.engine.run.controls import has_ended
from orchestrator.engine.run.coordinator import advance
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun, work_of
from orchestrator.engine.run.stored_team import StoredTeam
from orchestrator.store import files, runs, steps
from orchestrator.teams import nested_flows
from orchestrator.teams.scopes import ROOT, Scopes

Control = Callable[[Engine, LockedRun], Event | None]


def apply(engine: Engine, run_id: str, control: Control) -> None:
    """Make a change only once, even if its transaction is repeated after it has committed."""
    written: list[Event] = []

    def once(run: LockedRun) -> None:
        if any(e.id <= run.row.last_event and run.event(e.id) == e for e in written):
            return
        if event := control(engine, run):
            written.append(event)

    tree_controls.change(engine, run_id, once)


def send(engine: Engine, run: LockedRun, message: Message, to: str | None) -> Event:
    _catch_up(engine, run, "sent a message")
    scope, scopes = _chat_scope(engine, run, to), Scopes.decode(run.row.flow_state)
    if nested_flows.is_closing(engine.team(run.tx, run.row.definition), scopes, scope):
        said = (
            f"the conversation in run {run.row.id!r} is ending, so nobody would see this message."
        )
        raise ConflictError(f"{said} Start a new run instead.", code="RUN_ENDED", run_id=run.row.id)
    files.attach(run.tx, run.row.id, run.row.tenant, message.files)
    message = message.model_copy(update={"files": tuple(ref.bare() for ref in message.files)})
    return _tell(engine, run, MessageReceived(message=message, sent=True), scope)


def update_state(engine: Engine, run: LockedRun, values: Mapping[str, Any]) -> Event:
    _catch_up(engine, run, "given new state")
    changed = StateChanged(values=dict(values), by_operator=True)
    stored = state.state_after(engine.cache.logs.outline(run, run.found_events))
    if problem := state.size_problem(stored.after(changed.as_edits()).size):
        raise UsageError(problem, code="TOO_LARGE")
    return _tell(engine, run, changed)


def stop(engine: Engine, run: LockedRun, reason: str, to: str | None) -> Event:
    _catch_up(engine, run, "stopped")
    asked = StopRequested(reason=reason, at_once=_hold_for(run) is not None)
    return _tell(engine, run, asked, _chat_scope(engine, run, to))


def amend(engine: Engine, run: LockedRun, team: Team, stored: StoredTeam) -> Event | None:
    """Store a new revision of the team, for the steps that start from now on."""
    if run.row.status != "failed":
        _catch_up(engine, run, "amended")
    old, scopes = engine.team(run.tx, run.row.definition), Scopes.decode(run.row.flow_state)
    if stored.digest == stored_team.freeze(nested_flows.current(old, scopes)).digest:
        return None
    refuse(list(nested_flows.amendment_problems(old, team, scopes)))
    runs.add_definition(run.tx, stored.digest, stored.body)
    previous = revisions.move_to(run, team, stored.digest, scopes)
    run.row.local = run.row.local or bool(stored.local)
    return _tell(engine, run, RunAmended(definition=stored.digest, previous=previous))


def _catch_up(engine: Engine, run: LockedRun, verb: str) -> None:
    """Have the flows read any earlier events first, such as an answer, to keep them in order."""
    if run.row.last_read < run.row.last_event:
        advance(engine, run, _hold_for(run))
    if run.ended:
        raise has_ended(run, verb)


def _tell(engine: Engine, run: LockedRun, fact: Fact, scope: int = ROOT) -> Event:
    """Append a fact, show it to the steps that have not started, and have the flows read it."""
    event = run.append(fact, scope)
    for step in steps.unfinished(run.tx, run.row.id):
        if step.epoch == 0 and not step.delivery:  # it has never been claimed
            if work_of(step).follows_amendments:
                run.adopt_amendment(step)
            steps.update(run.tx, step, position=run.row.last_event)
    advance(engine, run, _hold_for(run))
    return event


def _hold_for(run: LockedRun) -> Held | None:
    """The hold to record for this run, or None while one of its steps is running."""
    waiting = [step for step in steps.unfinished(run.tx, run.row.id) if not step.delivery]
    if any(step.status == "running" for step in waiting):
        return None
    return Held(unbegun=all(step.epoch == 0 for step in waiting))


def _chat_scope(engine: Engine, run: LockedRun, to: str | None) -> int:
    """The scope of the run's own chat, or of the running nested chat with that name or path."""
    root = engine.team(run.tx, run.row.definition)
    if to is None:
        if not root.has_transcript:
            raise UsageError(
                f"a {root.kind} has no conversation. Name a chat nested in it with `to`, "
                "or use update_state, amend or cancel."
            )
        return ROOT
    running = {
        "/".join(scope.path): number
        for number, scope in Scopes.decode(run.row.flow_state).open.items()
        if scope.path
        and not scope.failed
        and nested_flows.lineage(root, scope.path)[-1].has_transcript
    }
    found = [number for path, number in running.items() if f"/{path}".endswith(f"/{to}")]
    if to not in running and len(found) != 1:
        raise UsageError(unknown("running nested chat", to, running), code="NESTED_NOT_FOUND")
    return running.get(to) or found[0]
