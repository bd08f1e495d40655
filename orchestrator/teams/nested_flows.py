"""Teams inside teams, as flows inside flows.

Each team at work has a *scope*: 0 for the run's own, and a number for each that is nested. A
flow, its steps and its report see only their scope's events, and so never know how deep they are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.core import commands
from orchestrator.core.commands import Cancel, Emit, EngineCommand
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import Problem
from orchestrator.core.events import (
    Event,
    Fact,
    Failure,
    Held,
    NestedEnded,
    NestedStarted,
    RunAmended,
    RunPaused,
    RunResumed,
    RunStarted,
    TimerFired,
)
from orchestrator.core.kind import Kind
from orchestrator.core.requests import RequestAnswered, RequestOpened, RequestWithdrawn
from orchestrator.core.transcript import StopRequested
from orchestrator.teams.kinds import KINDS
from orchestrator.teams.scopes import ROOT, Scope, Scopes

CANCELLED = Failure(code="CANCELLED", message="the team around it moved on.")


@dataclass(frozen=True)
class Scoped:
    """A command for the engine, with the scope of the team that gave it."""

    scope: int
    command: EngineCommand


def decide(root: Team, scopes: Scopes, event: Event, now: float) -> list[Scoped]:
    """Give an event to the flows that it concerns. Changes `scopes`."""
    concerned = [event.scope]
    match event.data:
        case RunStarted(seed=seed):
            scopes.seed = seed
        case RunAmended():
            concerned = list(scopes.open)
        case Held():
            concerned, scopes.held = list(scopes.open), True
        case RunPaused() | RunResumed(after_failure=False):
            scopes.paused = isinstance(event.data, RunPaused)
            concerned = [] if scopes.held else list(scopes.open)
    decided = [scoped for number in concerned for scoped in _feed(root, scopes, number, event)]
    scopes.tick(event.time.timestamp(), now)
    return decided


def release(root: Team, scopes: Scopes, at: Event, now: float) -> list[Scoped]:
    """Let the flows go on after a `Held`, unless the run is paused."""
    fact, scopes.held = RunPaused() if scopes.paused else RunResumed(), False
    return decide(root, scopes, at.model_copy(update={"type": fact.type, "data": fact}), now)


def _feed(root: Team, scopes: Scopes, number: int, event: Event) -> Iterator[Scoped]:
    """Give an event to one team's flow, carry out its nesting commands, and yield the rest."""
    if (scope := scopes.open.get(number)) is None:
        return
    _note(scope, event.data)
    kind, team, state = flow_of(root, scope)
    state, decided = kind.decide(team, state, event)
    scope.state = state.model_dump(exclude_defaults=True)
    if isinstance(event.data, StopRequested) and not team.has_transcript:
        scope.stopping, decided = True, [commands.TellNested(event.data)]
    if scope.stopping and (scope.requests or any(map(_is_more_work, decided))):
        decided = [*(c for c in decided if isinstance(c, Emit)), commands.Finish(CANCELLED)]
    # A child may end at once, and its parent must not hear that before its own commands are out.
    later: list[tuple[int, Fact]] = []
    for command in decided:
        match command:
            case commands.SetTimer(seconds):
                scope.timer = seconds
            case commands.Nest():
                started = _open(scopes, number, team, command)
                yield Scoped(number, Emit(started))
                seed = f"{scopes.seed}/{started.child}"
                later.append((started.child, RunStarted(task=command.task, seed=seed)))
            case commands.ResumeNested(child):
                later.append((child, RunResumed(after_failure=True)))
            case commands.TellNested(fact):
                later += [(child, fact) for child in scopes.inside(number)]
            case commands.StartStep(work):
                queue = queue_of(root, scope.path, work)
                yield Scoped(number, replace(command, queue=queue) if queue else command)
            case Cancel():
                yield from _cancel(scopes, number)
            case commands.Finish(error):
                scope.failed, scope.timer = error is not None, scope.timer if error else None
                if number == ROOT:
                    yield Scoped(ROOT, command)
                    continue
                if error is None:
                    del scopes.open[number]
                ended = NestedEnded(name=scope.path[-1], child=number, error=error)
                yield Scoped(scope.parent, Emit(ended))
                later.append((scope.parent, ended))
            case _:
                scope.requests += isinstance(command, commands.Ask)
                yield Scoped(number, command)
    for other, fact in later:
        told = event.model_copy(update={"type": fact.type, "data": fact})
        yield from _feed(root, scopes, other, told)


def _is_more_work(command: commands.Command) -> bool:
    is_step = isinstance(command, commands.StartStep) and not command.delivery
    return is_step or isinstance(command, commands.Ask | commands.Nest)


def _note(scope: Scope, fact: Fact) -> None:
    match fact:
        case RequestOpened():
            scope.requests += 1
        case RequestAnswered() | RequestWithdrawn():
            scope.requests = max(scope.requests - 1, 0)
        case RunResumed(after_failure=True):
            scope.failed = False
        case TimerFired():
            scope.timer = None


def _open(scopes: Scopes, parent: int, team: Team, nest: commands.Nest) -> NestedStarted:
    scopes.last += 1
    scopes.open[scopes.last] = Scope(parent=parent, path=(*scopes.open[parent].path, nest.name))
    return NestedStarted(
        name=nest.name,
        kind=team.child(nest.name).kind,
        child=scopes.last,
        task_at=nest.stored_at,
        shares_state=nest.shares_state,
        shares_transcript=nest.shares_transcript,
    )


def _cancel(scopes: Scopes, number: int) -> Iterator[Scoped]:
    for child in list(scopes.under(number)):
        scope = scopes.open.pop(child)
        yield Scoped(child, Cancel())
        if not scope.failed:
            ended = NestedEnded(name=scope.path[-1], child=child, error=CANCELLED)
            yield Scoped(scope.parent, Emit(ended))
    scopes.open[number].requests = 0
    yield Scoped(number, Cancel())


def lineage(root: Team, path: Sequence[str]) -> list[Team]:
    """The run's team, and each one on the way down to `path`."""
    teams = [root]
    for name in path:
        teams.append(teams[-1].child(name))
    return teams


def flow_of(root: Team, scope: Scope) -> tuple[Kind[Any, Any], Team, Any]:
    """Return the kind, the definition and the flow's state of the team in a scope."""
    team = lineage(root, scope.path)[-1]
    kind = KINDS[team.kind]
    return kind, team, kind.state.model_validate(scope.state)


def is_closing(root: Team, scopes: Scopes, number: int) -> bool:
    kind, team, state = flow_of(root, scopes.open[number])
    return kind.is_closing(team, state)


def queue_of(root: Team, path: Sequence[str], work: commands.Work) -> str | None:
    teams = lineage(root, path)
    return teams[-1].queue_of(work) or (queue_around(teams, path) if path else None)


def queue_around(teams: Sequence[Team], path: Sequence[str]) -> str | None:
    """The queue that the last of a lineage has from the teams around it."""
    around = (
        team.queue_of_child(name) for team, name in reversed([*zip(teams, path, strict=False)])
    )
    return next(filter(None, around), None)


def current(root: Team, scopes: Scopes) -> Team:
    kind, _, state = flow_of(root, scopes.open[ROOT])
    team: Team = kind.current(root, state)
    return team


def amendment_problems(old: Team, new: Team, scopes: Scopes) -> Iterator[Problem]:
    """What stops each team at work from taking its new definition. Parents come first."""
    for scope in scopes.open.values():
        kind, before, state = flow_of(old, scope)
        after = lineage(new, scope.path)[-1]
        if (before.kind, before.name) != (after.kind, after.name):
            yield Problem(f"the {before.kind} {before.name!r} must keep its kind and its name.")
            return
        if problems := list(kind.check_amendment(before, after, state)):
            yield from problems
            return
