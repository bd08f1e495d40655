"""A run's log as each of its teams sees it, and what each has done."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.core.definitions.model import Usage
from orchestrator.core.definitions.team import Team
from orchestrator.core.events import (
    Event,
    NestedEnded,
    NestedStarted,
    RunCancelled,
    event_at,
    start_of,
)
from orchestrator.core.kind import Record
from orchestrator.core.log import Log
from orchestrator.core.result import NestedResult, Status
from orchestrator.core.step import StepRecord
from orchestrator.core.transcript import transcript
from orchestrator.teams.kinds import KINDS
from orchestrator.teams.nested_flows import CANCELLED
from orchestrator.teams.scopes import ROOT

_StepsByScope = Mapping[int, Sequence[StepRecord]]


@dataclass
class _Nested:
    """The events of one nested team."""

    opening: Event
    started: NestedStarted
    events: list[Event] = field(default_factory=list)
    """Its own, and those about the whole run, from its start until it is over."""
    endings: list[Event] = field(default_factory=list)
    """It has several if it failed and was resumed."""
    view: Log | None = None
    """The longest view of it so far, whose cache later ones share."""


class _NestedTeams:
    """An index of a log by scope, so that a team's view costs nothing for the events of others."""

    def __init__(self) -> None:
        self.by_scope: dict[int, _Nested] = {}
        self._open: dict[int, _Nested] = {}

    def add(self, event: Event) -> None:
        if event.type.startswith("run:"):
            for team in self._open.values():
                team.events.append(event)
        elif event.scope in self._open:
            self._open[event.scope].events.append(event)

        fact = event.data
        if type(fact) is NestedStarted:
            self.by_scope[fact.child] = self._open[fact.child] = _Nested(event, fact)
        elif type(fact) is NestedEnded and fact.child in self._open:
            team = self._open[fact.child]
            team.endings.append(event)
            if fact.error == CANCELLED:
                team.events.append(Event.of(RunCancelled(), event.id, event.time))
            if fact.error in (None, CANCELLED):
                del self._open[fact.child]


def _nested(log: Log, scope: int) -> _Nested:
    return log.indexed(_NestedTeams).by_scope[scope]


def way_down(log: Log, scope: int) -> list[NestedStarted]:
    """Return the start of each nested team, from the outermost to the one in `scope`."""
    if scope == ROOT:
        return []
    team = _nested(log, scope)
    return [*way_down(log, team.opening.scope), team.started]


def opened_at(log: Log, scope: int) -> int:
    """The id of the event that started a nested team."""
    return _nested(log, scope).opening.id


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
    team = _nested(log, scope)
    known = team.view or Log([_as_a_start(log, team.opening, team.started)])
    team.view = longest = known.followed_by(team.events[len(known) - 1 :])
    return longest.upto(log.last_id)


def _as_a_start(log: Log, opening: Event, started: NestedStarted) -> Event:
    outer = start_of(log)
    start = type(outer)(
        task=event_at(log, started.task_at).data.text(),
        files=outer.files,
        inputs=outer.inputs,
        seed=f"{outer.seed}/{started.child}",
    )
    if started.shares_transcript:
        around = view(log.upto(opening.id), opening.scope)
        shown = (*start_of(around).history, *transcript(around))
        history = tuple(said.without(outer.files) for said in shown)  # its task has those
        start = start.model_copy(update={"history": history})
    return opening.model_copy(update={"type": start.type, "data": start})


def _of_the_root(event: Event) -> Sequence[Event]:
    return (event,) if event.scope == ROOT else ()


def report(team: Team, log: Log, steps: Sequence[StepRecord], scope: int = ROOT) -> dict[str, Any]:
    """The fields of the result of the team in `scope`, with those of the teams nested in it."""
    return _report(team, log, _by_scope(steps), scope)


def nested_result(team: Team, log: Log, steps: Sequence[StepRecord], child: int) -> NestedResult:
    """The result of one team directly inside `team`. Earlier steps than its own aren't needed."""
    return _nested_result(team, log, _by_scope(steps), child)


def _by_scope(steps: Sequence[StepRecord]) -> _StepsByScope:
    found = defaultdict(list)
    for step in steps:
        found[step.scope].append(step)
    return found


def _report(team: Team, log: Log, steps: _StepsByScope, scope: int) -> dict[str, Any]:
    own, own_steps = view(log, scope), steps.get(scope, ())
    used, nested = [step.usage for step in own_steps], []
    inner_teams = team.children()
    for started in own.gather(_nested_starts):
        if started.name in inner_teams and inner_teams[started.name].kind == started.kind:
            nested.append(_nested_result(team, log, steps, started.child))
            used.append(nested[-1].usage)
        else:  # it had ended by the time that an amendment took it out
            used += _used_within(log, steps, started.child)
    fields = KINDS[team.kind].report(team, Record(own, own_steps, nested))
    began = own[1].time if len(own) > 1 else None
    common = {"team": team.name, "nested": nested, "usage": Usage.total(used), "started_at": began}
    return common | fields


def _nested_starts(event: Event) -> Sequence[NestedStarted]:
    return (event.data,) if type(event.data) is NestedStarted else ()


def _used_within(log: Log, steps: _StepsByScope, scope: int) -> list[Usage]:
    used = [step.usage for step in steps.get(scope, ())]
    for started in view(log, scope).gather(_nested_starts):
        used += _used_within(log, steps, started.child)
    return used


def _nested_result(around: Team, log: Log, steps: _StepsByScope, child: int) -> NestedResult:
    status: Status = "running"
    error = ended_at = None
    team = _nested(log, child)
    for event in heapq.merge(team.endings, team.events, key=lambda event: event.id):
        if event.id > log.last_id:
            break
        if type(event.data) is NestedEnded and event.data.child == child:
            error, ended_at = event.data.error, event.time
            status = "cancelled" if error == CANCELLED else "failed" if error else "completed"
        elif event.scope == child and status == "failed":
            status, error, ended_at = "running", None, None
        elif type(event.data) is RunCancelled and status == "running":
            status, ended_at = "cancelled", event.time
    return NestedResult(
        name=team.started.name,
        scope=child,
        status=status,
        error=error if status == "failed" else None,
        ended_at=ended_at,
        **_report(around.child(team.started.name), log, steps, child),
    )
