"""Taking in a message, and deciding whether it ends the conversation."""

import copy
from collections.abc import Mapping, Sequence

from orchestrator.core.commands import SetTimer
from orchestrator.core.events import RunStarted
from orchestrator.core.messages import USER, Message
from orchestrator.teams.chat.flow.state import Cue, FlowContext, Heard
from orchestrator.teams.chat.termination.condition import ConditionState, Moment, Stop


def opening(flow: FlowContext, start: RunStarted, at: int) -> None:
    state = flow.state
    messages = [message for message in start.opening if not message.is_call]
    for message in messages:
        # The task is the turn of a participant called `user` only if that one would begin.
        if message.source in (flow.names[:1] if message.source == USER else flow.names):
            state.floor.taken_by(message.source, flow.names)
        else:
            state.floor.streak = 0
    state.seed, state.handoff = start.seed, start.agent
    _hear(flow, messages, at, is_task=True)


def message(
    flow: FlowContext,
    said: Message,
    at: int,
    *,
    seen: int = 0,
    may_trigger: bool = True,
    ending: Stop | None = None,
) -> None:
    """`seen` is the last event that its author saw. `ending` is why to stop here if no condition
    gives a reason."""
    state, seen = flow.state, seen or at
    if said.is_call:
        return
    if may_trigger:
        _note_triggers(flow, said, at, seen)
    state.tokens += said.tokens
    cues_of_the_last = state.floor.cues
    _hear(flow, [said], at, ending=ending)
    if seen < state.sent_at < at:  # what was sent meanwhile comes after it, and so is the last
        state.last_at, state.floor.cues, state.floor.streak = state.sent_at, cues_of_the_last, 0


def _note_triggers(flow: FlowContext, said: Message, at: int, seen: int) -> None:
    state, sides = flow.state, flow.chat.nested_chats
    cued = [side.name for side in sides if side.is_cued_by(said)]
    if cued or any(side.when or side.state_key for side in sides):
        earlier = [cue for cue in state.cues if cue.at <= seen and cue.names]
        later = [cue for cue in state.cues if cue.at > seen]
        state.cues = [*earlier, Cue(at=at, names=cued), *later]


def silence(flow: FlowContext) -> None:
    """Look again with no new message: time has passed, or the limits have changed."""
    state = flow.state
    state.stop = state.stop or _weigh(flow, _test(flow, None), {}, state.memory)
    later = [timeout for timeout in flow.chat.timeouts() if timeout > state.seconds]
    flow.commands.append(SetTimer(min(later, default=None)))


def checked(flow: FlowContext, reasons: Mapping[str, str]) -> None:
    state = flow.state
    fired = {key: Stop(code="FUNCTION", reason=reason) for key, reason in reasons.items()}
    stop = _weigh(flow, state.unchecked.pop(0), fired, state.memory)
    state.stop = state.stop or stop


def is_over(flow: FlowContext) -> bool:
    """Whether it will stop, whatever the user's own conditions have yet to say."""
    state, memory = flow.state, copy.deepcopy(flow.state.memory)
    stops = [state.stop, *(_weigh(flow, heard, {}, memory) for heard in state.unchecked)]
    return any(stop and stop.code != "REPLIED" for stop in stops)


def is_full(flow: FlowContext) -> bool:
    """Whether one more message would go past a limit."""
    heard, memory = _test(flow, None), copy.deepcopy(flow.state.memory)
    stops = [_weigh(flow, heard, {}, memory), heard.backstop]
    return any(stop and stop.code == "MAX_MESSAGES" for stop in stops)


def _hear(
    flow: FlowContext,
    messages: Sequence[Message],
    at: int,
    *,
    is_task: bool = False,
    ending: Stop | None = None,
) -> None:
    state, selector = flow.state, flow.chat.selector
    heard = Heard(count=state.count)
    for said in messages:
        state.count += 1
        newest = _test(flow, said, is_task=is_task)
        heard = newest.model_copy(update={"fired": heard.fired | newest.fired})
        state.floor.cues = selector.cues_in(said) if selector else []
    state.last_at, heard.backstop = at, ending or heard.backstop
    if flow.chat.functions_to_check() or state.unchecked:
        state.unchecked.append(heard)
    else:
        state.stop = state.stop or _weigh(flow, heard, {}, state.memory)


def _test(flow: FlowContext, said: Message | None, *, is_task: bool = False) -> Heard:
    chat, state = flow.chat, flow.state
    voters = [agent.name for agent in flow.selectable()]
    moment = Moment(said, is_task, state.count, state.rounds, state.tokens, state.seconds, voters)
    backstops = chat.backstops(state.rounds_in_vain)
    return Heard(
        count=state.count,
        fired=chat.termination.test_all(moment, state.memory) if chat.termination else {},
        backstop=next(filter(None, (each.test(moment, {}) for each in backstops)), None),
    )


def _weigh(
    flow: FlowContext, heard: Heard, also: Mapping[str, Stop], memory: ConditionState
) -> Stop | None:
    termination = flow.chat.termination
    verdict = termination.verdict({**heard.fired, **also}, memory) if termination else None
    return verdict or heard.backstop
