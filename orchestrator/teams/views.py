"""A run's log as each of its teams sees it, and what each has done."""

from collections.abc import Sequence
from typing import Any

from orchestrator.core.definitions.model import Usage
from orchestrator.core.definitions.team import Team
from orchestrator.core.events import Event, NestedEnded, NestedStarted, RunCancelled, start_of
from orchestrator.core.kind import Record
from orchestrator.core.log import Log
from orchestrator.core.result import NestedResult, Status
from orchestrator.core.step import StepRecord
from orchestrator.core.transcript import transcript
from orchestrator.teams.kinds import KINDS
from orchestrator.teams.nested_flows import CANCELLED
from orchestrator.teams.scopes import ROOT

_Openings = dict[int, tuple[Event, NestedStarted]]


def way_down(log: Log, scope: int) -> list[NestedStarted]:
    """Return the start of each nested team, from the outermost to the one in `scope`."""
    if scope == ROOT:
        return []
    event, started = _opening(log, scope)
    return [*way_down(log, event.scope), started]


def path_of(log: Log, scope: int) -> list[str]:
    return [started.name for started in way_down(log, scope)]


def sees_history(log: Log, teams: Sequence[Team], scope: int) -> bool:
    """Whether a team is shown the run's conversation. A chat chooses what its nested teams see."""
    steps_down = zip(teams, way_down(log, scope), strict=False)
    return all(
        started.shares_transcript or not outer.has_transcript for outer, started in steps_down
    )


def state_owner(log: Log, scope: int) -> int:
    """The scope whose `ctx.state` a team works on."""
    return max((s.child for s in way_down(log, scope) if not s.shares_state), default=ROOT)


def view(log: Log, scope: int) -> Log:
    """The log as the team in `scope` sees it: as if it were that of a run of its own."""
    if scope == ROOT:
        return log.narrowed(_of_the_root)
    opening, started = _opening(log, scope)
    outer = start_of(log)
    start = type(outer)(
        task=log[started.task_at - 1].data.text(),
        files=outer.files,
        inputs=outer.inputs,
        seed=f"{outer.seed}/{scope}",
    )
    if started.shares_transcript:
        around = view(log.first(opening.id), opening.scope)
        shown = (*start_of(around).history, *transcript(around))
        history = tuple(said.without(outer.files) for said in shown)  # its task has those
        start = start.model_copy(update={"history": history})
    own = [opening.model_copy(update={"type": start.type, "data": start})]
    for event in log[opening.id :]:
        if event.scope == scope or event.type.startswith("run:"):
            own.append(event)
        elif isinstance(event.data, NestedEnded) and event.data.child == scope:
            if event.data.error == CANCELLED:
                own.append(Event.of(RunCancelled(), event.id, event.time))
            if event.data.error in (None, CANCELLED):
                break
    return Log(own)


def _of_the_root(event: Event) -> Sequence[Event]:
    return (event,) if event.scope == ROOT else ()


def report(team: Team, log: Log, steps: Sequence[StepRecord], scope: int = ROOT) -> dict[str, Any]:
    """The fields of the result of the team in `scope`, with those of the teams nested in it."""
    own, own_steps = view(log, scope), [step for step in steps if step.scope == scope]
    used, nested = [step.usage for step in own_steps], []
    inner_teams = team.nested_teams()
    for started in (event.data for event in own if isinstance(event.data, NestedStarted)):
        if started.name in inner_teams and inner_teams[started.name][1].kind == started.kind:
            nested.append(_nested(team.child(started.name), log, steps, started))
            used.append(nested[-1].usage)
        else:  # it had ended by the time that an amendment took it out
            used += [step.usage for step in steps if started in way_down(log, step.scope)]
    fields = KINDS[team.kind].report(team, Record(own, own_steps, nested))
    began = own[1].time if len(own) > 1 else None
    common = {"team": team.name, "nested": nested, "usage": Usage.total(used), "started_at": began}
    return common | fields


def _nested(
    team: Team, log: Log, steps: Sequence[StepRecord], started: NestedStarted
) -> NestedResult:
    status: Status = "running"
    error = ended_at = None
    for event in log[_opening(log, started.child)[0].id :]:
        if isinstance(event.data, NestedEnded) and event.data.child == started.child:
            error, ended_at = event.data.error, event.time
            status = "cancelled" if error == CANCELLED else "failed" if error else "completed"
        elif event.scope == started.child and status == "failed":
            status, error, ended_at = "running", None, None
        elif isinstance(event.data, RunCancelled) and status == "running":
            status, ended_at = "cancelled", event.time
    return NestedResult(
        name=started.name,
        scope=started.child,
        status=status,
        error=error if status == "failed" else None,
        ended_at=ended_at,
        **report(team, log, steps, started.child),
    )


def _opening(log: Log, scope: int) -> tuple[Event, NestedStarted]:
    by_scope: _Openings = log.fold(_openings, {})
    return by_scope[scope]


def _openings(so_far: _Openings, event: Event) -> _Openings:
    started = event.data
    return so_far | {started.child: (event, started)} if type(started) is NestedStarted else so_far
