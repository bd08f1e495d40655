"""An arena's rules: play one step after another, until something says that it is over."""

from pydantic import BaseModel

from orchestrator.core import events as run
from orchestrator.core.commands import Cancel, Command, Emit, Finish, RetryStep, StartStep
from orchestrator.core.definitions.definition import seconds
from orchestrator.core.events import Event, Failure
from orchestrator.core.requests import RequestAnswered, RequestOpened, RequestWithdrawn
from orchestrator.core.transcript import StopRequested
from orchestrator.teams.arena.definition import Arena
from orchestrator.teams.arena.events import ArenaEnded, ArenaFailed, ArenaStepped, PlayStep


class ArenaState(BaseModel):
    steps: int = 0
    playing: bool = False
    asked: str | None = None
    """The agent on whose request the step waits."""
    open_requests: int = 0
    paused: bool = False
    failure: run.StepFailed | None = None
    ending: ArenaEnded | None = None
    finished: bool = False


def decide(arena: Arena, state: ArenaState, event: Event) -> tuple[ArenaState, list[Command]]:
    limits = (arena.max_retries, seconds(arena.step_timeout))
    commands: list[Command] = []
    match event.data:
        case ArenaStepped() as stepped:
            state.steps, state.playing = stepped.number, False
            state.ending = _ending(stepped) or state.ending
        case StopRequested(reason=reason, at_once=at_once) if not state.finished:
            state.ending = state.ending or ArenaEnded(code="STOPPED", reason=reason)
            state.paused = False
            if at_once:
                state.playing, state.failure, commands = False, None, [Cancel()]
        case RequestOpened() | run.StepRetrying() | run.StepFailed() if state.ending:
            state.playing, commands = False, [Cancel()]
        case RequestOpened(question=question):
            state.asked, state.open_requests = question.agent, state.open_requests + 1
        case RequestAnswered() | RequestWithdrawn():
            state.open_requests = max(state.open_requests - 1, 0)
            state.asked = state.asked if state.open_requests else None
        case run.RunAmended() if state.asked not in (None, *_available(arena)):
            state.asked, state.playing, commands = None, False, [Cancel()]
            state.open_requests = 0
        case run.StepFailed() as failure:
            state.failure = failure
        case run.RunResumed(after_failure=True) if state.failure:
            commands.append(RetryStep(state.failure.step, *limits))
            state.failure, state.finished = None, False
        case run.RunPaused() | run.RunResumed():
            state.paused = isinstance(event.data, run.RunPaused)

    if state.paused or state.finished:
        return state, commands
    if state.failure:
        cause, state.finished = state.failure.error, True
        error = Failure(code=cause.code, message=f"step {state.steps + 1} failed: {cause.message}")
        return state, [*commands, Emit(ArenaFailed(error=error)), Finish(error)]
    if state.playing:
        return state, commands
    if not _available(arena):
        state.ending = state.ending or ArenaEnded(code="NO_SPEAKER", reason="Nobody can act")
    if state.ending or state.steps >= arena.max_steps:
        state.finished = True
        limit = ArenaEnded(code="MAX_STEPS", reason=f"Reached {arena.max_steps} steps")
        return state, [*commands, Emit(state.ending or limit), Finish()]
    state.playing = True
    play = PlayStep(agent="orchestrator", number=state.steps + 1)
    return state, [*commands, StartStep(play, *limits)]


def _available(arena: Arena) -> list[str]:
    return [agent.name for agent in arena.agents if agent.available]


def _ending(stepped: ArenaStepped) -> ArenaEnded | None:
    if stepped.terminal:
        return ArenaEnded(code="TERMINAL", reason="The environment is terminal")
    return ArenaEnded(code="DONE", reason="The orchestrator ended it") if stepped.done else None
