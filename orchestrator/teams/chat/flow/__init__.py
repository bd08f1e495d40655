"""The flow of a chat or a swarm, which answers each event with commands for the engine.

A chat waits for one thing at a time, which `state.doing` names. For each event, `decide` lets
`_on_control` handle what comes from outside, and `_on_outcome` the end of what was awaited. Then
`_advance` starts whatever is next. An ordinary round goes like this:

    turns.select        picks the speaker, in a step if a model or the user's code must choose
    turns._give_turn    starts the speaker's step, or asks a person
    turns.on_spoken     takes the reply, and ends the round
    messages.add        counts the message, tests the termination conditions, notes triggers

`state.py` has the state, `turns.py` the speakers' turns, and `messages.py` the reasons to stop.
"""

from collections.abc import Iterator

from orchestrator.core import commands
from orchestrator.core import events as run
from orchestrator.core.commands import Command
from orchestrator.core.conversations import ConversationJoined
from orchestrator.core.errors import Problem
from orchestrator.core.events import Event, Failure
from orchestrator.core.messages import Message
from orchestrator.core.requests import RequestAnswered, RequestOpened, RequestWithdrawn
from orchestrator.core.transcript import MessageReceived, StopRequested
from orchestrator.teams.chat import events, work
from orchestrator.teams.chat.base import BaseChat
from orchestrator.teams.chat.flow import messages, turns
from orchestrator.teams.chat.flow.state import ChatState, Doing, FlowContext, Trouble
from orchestrator.teams.chat.selection.selector import Choice
from orchestrator.teams.chat.termination.condition import Stop

__all__ = ["ChatState", "check_amendment", "current", "decide", "is_closing"]

_SUMMARY = work.Summarise(agent="summary")


def decide(chat: BaseChat, state: ChatState, event: Event) -> tuple[ChatState, list[Command]]:
    flow = FlowContext(chat, state)
    _on_control(flow, event)
    if doing := flow.state.doing:
        _on_outcome(flow, doing, event)
    while not (flow.state.finished or flow.state.paused) and _advance(flow):
        pass
    return flow.state, flow.commands


def _advance(flow: FlowContext) -> bool:
    """Do the most urgent thing that is due. Return False if the chat must wait for an event."""
    state = flow.state
    if state.awaits_conversation:
        return False
    if state.trouble:
        _finish(flow, state.trouble.error)
    elif state.doing:
        return False
    elif state.summed_up:
        _finish(flow)
    elif turns.has_only_handed_off(flow):
        turns.fail_for_no_answer(flow)
    elif state.stop:
        flow.emit(events.TerminationTriggered(**state.stop.model_dump()))
        state.doing = Doing(what="summary")
        if flow.chat.summary:
            flow.start(_SUMMARY)
        else:
            _finish(flow)
    elif state.unchecked:
        state.doing = Doing(what="check")
        flow.start(work.CheckConditions(agent="termination", count=state.unchecked[0].count))
    elif state.cues:
        cue, state.doing = state.cues.pop(0), Doing(what="side")
        flow.start(work.CheckTriggers(agent="triggers", cued=tuple(cue.names), message_at=cue.at))
    else:
        turns.select(flow)
    return True


def _on_control(flow: FlowContext, event: Event) -> None:
    """Handle an event from outside: the start, a pause, a stop, a message, a timer or an edit."""
    state, doing = flow.state, flow.state.doing
    is_summing_up = state.summed_up or (doing is not None and doing.what == "summary")
    match event.data:
        case run.RunStarted() as start:
            flow.emit(events.ChatStarted())
            messages.add_opening(flow, start, event.id)
            flow.commands += [commands.SetTimer(min(t))] if (t := flow.chat.timeouts()) else []
            state.awaits_conversation = start.conversation is not None
        case ConversationJoined() as joined:
            state.awaits_conversation = False
            turns.start_where_left(flow, joined, event.id)
        case run.RunResumed(after_failure=True):
            _resume(flow)
        case run.RunPaused() | run.RunResumed():
            state.paused = isinstance(event.data, run.RunPaused)
            state.held = event.data if isinstance(event.data, run.Held) else None
        case StopRequested(reason=reason, at_once=at_once) if not state.finished:
            state.paused = False  # all that is left is to end
            state.stop = state.stop or Stop(code="STOPPED", reason=reason)
            if not is_summing_up and (at_once or state.trouble or (doing and doing.asks_a_person)):
                flow.cancel()
            flow.commands.append(commands.TellNested(event.data))
        case _ if is_summing_up:
            pass
        case MessageReceived(sent=True, message=message):
            _on_sent(flow, message, event.id)
        case run.TimerFired(seconds=seconds):
            state.seconds, was_stopping = seconds, state.stop is not None
            messages.test_again(flow)
            if state.stop and (not was_stopping or seconds >= max(flow.chat.timeouts(), default=0)):
                flow.cancel()
        case run.RunAmended():
            _on_amended(flow)


def _on_outcome(flow: FlowContext, doing: Doing, event: Event) -> None:
    """Handle an event that reports on the step, request or nested team being waited for."""
    state = flow.state
    match event.data:
        case fact if doing.what == "summary" and _is_from_earlier_work(fact):
            pass
        case MessageReceived(sent=False) as turn if doing.what == "turn":
            turns.on_spoken(flow, turn, event.id)
        case MessageReceived(sent=False, message=summary, seen=seen):
            state.doing = None
            messages.add(flow, summary, event.id, seen=seen, may_trigger=False)
        case events.SpeakerProposed() as found:
            state.tokens += found.tokens
            turns.on_proposed(
                flow, Choice(found.speaker, found.reason, found.confidence, found.fallback)
            )
        case RequestAnswered(step=None) as answer:
            turns.on_answered(flow, doing, answer, event.id)
        case RequestOpened() | run.StepRetrying() if state.stop and doing.what != "summary":
            flow.cancel()
        case RequestOpened() | RequestAnswered() | RequestWithdrawn():
            change = 1 if isinstance(event.data, RequestOpened) else -1
            doing.open_requests = max(doing.open_requests + change, 0)
            doing.asks_a_person = doing.open_requests > 0
        case events.ConditionsChecked(reasons=reasons):
            state.doing = None
            messages.on_checked(flow, reasons)
        case events.NestedBriefed(name=name, prompt=prompt):
            _nest(flow, doing, name, prompt, event.id)
        case run.NestedEnded(name=name, child=child, error=None):
            flow.start(work.CollectFromNested(agent=name, child=child))
        case run.NestedEnded(name=name, child=child, error=error) if error:
            _on_failed(flow, doing, name, Trouble(error=error, child=child))
        case run.StepFailed(agent=agent, step=step, error=error):
            _on_failed(flow, doing, agent, Trouble(error=error, step=step))
        case events.StepOutdated():
            flow.cancel()
        case events.ChatSummarised():
            state.doing, state.summed_up = None, True


def _is_from_earlier_work(fact: run.Fact) -> bool:
    """Whether this is the end of a step that had already ended when the flow gave it up."""
    if isinstance(fact, run.StepFailed):
        return fact.agent != _SUMMARY.agent
    found = events.SpeakerProposed | events.ConditionsChecked | events.NestedBriefed
    return isinstance(fact, MessageReceived | events.StepOutdated | found)


def _nest(flow: FlowContext, doing: Doing, name: str | None, prompt: str, at: int) -> None:
    """Start the nested chat or the team that was just briefed, unless it is no longer wanted."""
    inner = next((inner for inner in flow.chat.nested_chats if inner.name == name), None)
    if name is None or name not in flow.chat.children() or flow.state.stop:
        flow.cancel()
        return
    doing.name = name
    shares = (inner.share_state, inner.share_transcript) if inner else (True, False)
    flow.commands.append(commands.Nest(name, prompt, at, *shares))


def _on_failed(flow: FlowContext, doing: Doing, who: str, trouble: Trouble) -> None:
    """Skip the work that failed if the chat allows that, or else make the chat fail."""
    state = flow.state
    if doing.what != "summary" and (state.stop or (flow.chat.on_error == "skip" and doing.name)):
        state.errored += [who] if doing.what == "turn" and not state.stop else []
        flow.cancel("failed")
        return
    what = f"the turn of {who}" if doing.what == "turn" else doing.name or f"the {who}"
    error = Failure(code=trouble.error.code, message=f"{what} failed: {trouble.error.message}")
    state.trouble = trouble.model_copy(update={"error": error})


def _resume(flow: FlowContext) -> None:
    """Retry the step or the nested team that made the chat fail."""
    state, trouble = flow.state, flow.state.trouble
    state.finished, state.trouble = False, None
    if trouble and trouble.child is not None:
        flow.commands.append(commands.ResumeNested(trouble.child))
    elif trouble and trouble.step is not None:
        flow.commands.append(commands.RetryStep(trouble.step, *flow.limits))


def _on_sent(flow: FlowContext, message: Message, at: int) -> None:
    """Add a message that was sent in from outside, which is nobody's turn."""
    state = flow.state
    state.sent_at, state.floor.streak = at, 0
    for tested in state.unchecked:
        if tested.backstop and tested.backstop.code == "REPLIED":  # now there is more to reply to
            tested.backstop, state.handoff = None, state.floor.last
    messages.add(flow, message, at)
    if state.doing and state.doing.what != "check" and messages.is_full(flow):
        flow.cancel()
    _reconsider(flow)


def _on_amended(flow: FlowContext) -> None:
    """Apply a new definition: test its limits, and stop waiting for anyone who has left."""
    state, doing = flow.state, flow.state.doing
    state.errored = []  # the new definition says who is in error
    messages.test_again(flow)
    if doing and (doing.asks_a_person or state.trouble):
        speaker = flow.chat.find(doing.name)
        has_left = doing.name not in state.guests and not (speaker and speaker.available)
        if doing.what == "choice" or (doing.what == "turn" and has_left):
            flow.cancel()
    _reconsider(flow)


def _reconsider(flow: FlowContext) -> None:
    """Check, after a message or an amendment, whether the awaited work is still wanted.

    A step that is running finishes as it began. One that has not started is decided again.
    """
    state, doing = flow.state, flow.state.doing
    if doing is None or doing.what == "check":
        return
    is_nested = doing.what == "side" or doing.name in flow.chat.children()
    if messages.is_over(flow):
        if doing.asks_a_person or state.trouble or state.held:
            flow.cancel()
        elif is_nested:
            stop = StopRequested(reason=f"{flow.chat.name} is ending")
            flow.commands.append(commands.TellNested(stop))
    elif not (doing.asks_a_person or is_nested or state.trouble):
        doing.is_stale = True
        if state.held and state.held.unbegun:
            flow.cancel()


def _finish(flow: FlowContext, error: Failure | None = None) -> None:
    stop, flow.state.finished = flow.state.stop, True
    if error:
        flow.emit(events.ChatFailed(error=error))
    elif stop:
        flow.emit(events.ChatEnded(**stop.model_dump()))
    flow.commands.append(commands.Finish(error))


def check_amendment(old: BaseChat, new: BaseChat, state: ChatState) -> Iterator[Problem]:
    name = state.doing and state.doing.name
    if name in old.nested_teams() and name not in new.nested_teams():
        yield Problem(f"{name!r} is at work. Stop it, or remove it once it has ended.")


def is_closing(chat: BaseChat, state: ChatState) -> bool:
    """Whether the chat is sure to end before another turn, so a message would come too late."""
    return state.stop is not None or messages.is_over(FlowContext(chat, state))


def current(chat: BaseChat, state: ChatState) -> BaseChat:
    """Return the chat with the status `error` on each agent whose failed turn was skipped."""
    agents = (
        agent.model_copy(update={"status": "error"}) if agent.name in state.errored else agent
        for agent in chat.agents
    )
    return chat.model_copy(update={"agents": tuple(agents)})
