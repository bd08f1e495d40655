"""Adding a message to the chat's state, and deciding whether it ends the chat.

Built-in conditions are tested here. The user's termination functions need a step, so while there
are any, each message waits in `state.unchecked` until `on_checked` brings their verdict.
"""

import copy
from collections.abc import Mapping, Sequence

from orchestrator.core.commands import SetTimer
from orchestrator.core.events import RunStarted
from orchestrator.core.messages import USER, Message
from orchestrator.teams.chat.flow.state import Cue, FlowContext, TestedMessage
from orchestrator.teams.chat.termination.condition import ConditionState, Moment, Stop


def add_opening(flow: FlowContext, start: RunStarted, at: int) -> None:
    """Add the messages with which the run starts. The last of them is the task."""
    state = flow.state
    messages = [message for message in start.opening if not message.is_call]
    for message in messages:
        # The task is the turn of a participant called `user` only if that one would begin.
        if message.source in (flow.names[:1] if message.source == USER else flow.names):
            state.floor.taken_by(message.source, flow.names)
        else:
            state.floor.streak = 0
    state.seed, state.handoff = start.seed, start.agent
    _count_and_test(flow, messages, at, is_task=True)


def add(
    flow: FlowContext,
    said: Message,
    at: int,
    *,
    seen: int = 0,
    may_trigger: bool = True,
    ending: Stop | None = None,
) -> None:
    """Add the message that the event `at` holds.

    `seen` is the last event that its author was shown. `ending` is a reason to stop here, which
    counts if no condition gives one.
    """
    state, seen = flow.state, seen or at
    if said.is_call:
        return
    if may_trigger:
        _note_triggers(flow, said, at, seen)
    state.tokens += said.tokens
    cues_of_the_last = state.floor.cues
    _count_and_test(flow, [said], at, ending=ending)
    if seen < state.sent_at < at:  # what was sent meanwhile comes after it, and so is the last
        state.last_at, state.floor.cues, state.floor.streak = state.sent_at, cues_of_the_last, 0


def _note_triggers(flow: FlowContext, said: Message, at: int, seen: int) -> None:
    """Queue the message for the nested chats' triggers, if it could fire any of them."""
    state, inner_chats = flow.state, flow.chat.nested_chats
    cued = [inner.name for inner in inner_chats if inner.is_cued_by(said)]
    if cued or any(inner.when or inner.state_key for inner in inner_chats):
        earlier = [cue for cue in state.cues if cue.at <= seen and cue.names]
        later = [cue for cue in state.cues if cue.at > seen]
        state.cues = [*earlier, Cue(at=at, names=cued), *later]


def test_again(flow: FlowContext) -> None:
    """Test the conditions with no new message, since time has passed or limits have changed."""
    state = flow.state
    state.stop = state.stop or _reason_to_stop(flow, _test(flow, None), {}, state.memory)
    later = [timeout for timeout in flow.chat.timeouts() if timeout > state.seconds]
    flow.commands.append(SetTimer(min(later, default=None)))


def on_checked(flow: FlowContext, reasons: Mapping[str, str]) -> None:
    """Decide on the oldest unchecked message, now that the user's functions have seen it."""
    state = flow.state
    fired = {key: Stop(code="FUNCTION", reason=reason) for key, reason in reasons.items()}
    stop = _reason_to_stop(flow, state.unchecked.pop(0), fired, state.memory)
    state.stop = state.stop or stop


def is_over(flow: FlowContext) -> bool:
    """Whether the chat will stop, whatever the user's functions have yet to say."""
    state, memory = flow.state, copy.deepcopy(flow.state.memory)
    stops = [state.stop, *(_reason_to_stop(flow, tested, {}, memory) for tested in state.unchecked)]
    return any(stop and stop.code != "REPLIED" for stop in stops)


def is_full(flow: FlowContext) -> bool:
    """Whether one more message would go past a limit."""
    tested, memory = _test(flow, None), copy.deepcopy(flow.state.memory)
    stops = [_reason_to_stop(flow, tested, {}, memory), tested.backstop]
    return any(stop and stop.code == "MAX_MESSAGES" for stop in stops)


def _count_and_test(
    flow: FlowContext,
    messages: Sequence[Message],
    at: int,
    *,
    is_task: bool = False,
    ending: Stop | None = None,
) -> None:
    """Count the messages and test each. Decide at once, unless the user's functions must too."""
    state, selector = flow.state, flow.chat.selector
    tested = TestedMessage(count=state.count)
    for said in messages:
        state.count += 1
        fired_before, tested = tested.fired, _test(flow, said, is_task=is_task)
        if fired_before:
            tested.fired = fired_before | tested.fired
        state.floor.cues = selector.cues_in(said) if selector else []
    state.last_at, tested.backstop = at, ending or tested.backstop
    if flow.chat.functions_to_check() or state.unchecked:
        state.unchecked.append(tested)
    else:
        state.stop = state.stop or _reason_to_stop(flow, tested, {}, state.memory)


def _test(flow: FlowContext, said: Message | None, *, is_task: bool = False) -> TestedMessage:
    """Test the built-in conditions and the backstops on one message, or on none."""
    chat, state = flow.chat, flow.state
    voters = [agent.name for agent in flow.selectable()]
    moment = Moment(said, is_task, state.count, state.rounds, state.tokens, state.seconds, voters)
    backstops = chat.backstops(state.rounds_in_vain)
    return TestedMessage(
        count=state.count,
        fired=chat.termination.test_all(moment, state.memory) if chat.termination else {},
        backstop=next(filter(None, (each.test(moment, {}) for each in backstops)), None),
    )


def _reason_to_stop(
    flow: FlowContext, tested: TestedMessage, also: Mapping[str, Stop], memory: ConditionState
) -> Stop | None:
    """Combine the tests' results, and those in `also`, into a reason to stop, if there is one."""
    termination = flow.chat.termination
    verdict = termination.verdict({**tested.fired, **also}, memory) if termination else None
    return verdict or tested.backstop
