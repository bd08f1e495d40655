"""A conversation's rules. It does one thing at a time, and `_go_on` says which comes next."""

from collections.abc import Iterator

from orchestrator.core import commands
from orchestrator.core import events as run
from orchestrator.core.agent import Agent
from orchestrator.core.commands import Command
from orchestrator.core.errors import Problem
from orchestrator.core.events import Event, Failure
from orchestrator.core.messages import Message
from orchestrator.core.requests import RequestAnswered, RequestOpened, RequestWithdrawn
from orchestrator.core.transcript import MessageReceived, StopRequested
from orchestrator.teams.chat import events, work
from orchestrator.teams.chat.conversation import Conversation
from orchestrator.teams.chat.flow import hearing, turns
from orchestrator.teams.chat.flow.state import ChatState, Doing, Table, Trouble
from orchestrator.teams.chat.selection.selector import Choice
from orchestrator.teams.chat.termination.condition import Stop

__all__ = ["ChatState", "check_amendment", "current", "decide", "is_closing"]


def decide(chat: Conversation, state: ChatState, event: Event) -> tuple[ChatState, list[Command]]:
    table = Table(chat, state)
    _steer(table, event)
    if doing := table.state.doing:
        _take_in(table, doing, event)
    while not (table.state.finished or table.state.paused) and _go_on(table):
        pass
    return table.state, table.commands


def _go_on(table: Table) -> bool:
    state = table.state
    if state.trouble:
        _finish(table, state.trouble.error)
    elif state.doing:
        return False
    elif state.summed_up:
        _finish(table)
    elif turns.has_only_handed_off(table):
        turns.fail_for_no_answer(table)
    elif state.stop:
        table.emit(events.TerminationTriggered(**state.stop.model_dump()))
        state.doing = Doing(what="summary")
        if table.chat.summary:
            table.start(work.Summarise(agent="summary"))
        else:
            _finish(table)
    elif state.unchecked:
        state.doing = Doing(what="check")
        table.start(work.CheckConditions(agent="termination", count=state.unchecked[0].count))
    elif state.cues:
        cue, state.doing = state.cues.pop(0), Doing(what="side")
        table.start(work.CheckTriggers(agent="triggers", cued=tuple(cue.names), message_at=cue.at))
    else:
        turns.select(table)
    return True


def _steer(table: Table, event: Event) -> None:
    """What comes from outside the conversation."""
    state, doing = table.state, table.state.doing
    is_summing_up = state.summed_up or (doing is not None and doing.what == "summary")
    match event.data:
        case run.RunStarted() as start:
            table.emit(events.ChatStarted())
            hearing.opening(table, start, event.id)
            table.commands += [commands.SetTimer(min(t))] if (t := table.chat.timeouts()) else []
        case run.RunResumed(after_failure=True):
            _resume(table)
        case run.RunPaused() | run.RunResumed():
            state.paused = isinstance(event.data, run.RunPaused)
            state.held = event.data if isinstance(event.data, run.Held) else None
        case StopRequested(reason=reason, at_once=at_once) if not state.finished:
            state.paused = False  # all that is left is to end
            state.stop = state.stop or Stop(code="STOPPED", reason=reason)
            if not is_summing_up and (at_once or state.trouble or (doing and doing.asks_a_person)):
                table.give_up()
            table.commands.append(commands.TellNested(event.data))
        case _ if is_summing_up:
            pass
        case MessageReceived(sent=True, message=message):
            _sent(table, message, event.id)
        case run.TimerFired(seconds=seconds):
            state.seconds, was_stopping = seconds, state.stop is not None
            hearing.silence(table)
            if state.stop and (
                not was_stopping or seconds >= max(table.chat.timeouts(), default=0)
            ):
                table.give_up()
        case run.RunAmended():
            _amended(table)


def _take_in(table: Table, doing: Doing, event: Event) -> None:
    """What comes of the thing that it was waiting for."""
    state = table.state
    match event.data:
        case MessageReceived(sent=False) as turn if doing.what == "turn":
            turns.spoken(table, turn, event.id)
        case MessageReceived(sent=False, message=summary, seen=seen):
            state.doing = None
            hearing.message(table, summary, event.id, seen=seen, may_trigger=False)
        case events.SpeakerProposed() as found:
            state.tokens += found.tokens
            turns.proposed(
                table, Choice(found.speaker, found.reason, found.confidence, found.fallback)
            )
        case RequestAnswered(step=None) as answer:
            turns.answered(table, doing, answer, event.id)
        case RequestOpened() | run.StepRetrying() if state.stop and doing.what != "summary":
            table.give_up()
        case RequestOpened() | RequestAnswered() | RequestWithdrawn():
            doing.asks_a_person = isinstance(event.data, RequestOpened)
        case events.ConditionsChecked(reasons=reasons):
            state.doing = None
            hearing.checked(table, reasons)
        case events.NestedBriefed(name=name, prompt=prompt):
            _nest(table, doing, name, prompt, event.id)
        case run.NestedEnded(name=name, child=child, error=None):
            table.start(work.CollectFromNested(agent=name, child=child))
        case run.NestedEnded(name=name, child=child, error=error) if error:
            _failed(table, doing, name, Trouble(error=error, child=child))
        case run.StepFailed(agent=agent, step=step, error=error):
            _failed(table, doing, agent, Trouble(error=error, step=step))
        case events.StepOutdated():
            table.give_up()
        case events.ChatSummarised():
            state.doing, state.summed_up = None, True


def _nest(table: Table, doing: Doing, name: str | None, prompt: str, at: int) -> None:
    side = next((side for side in table.chat.nested_chats if side.name == name), None)
    if name is None or name not in table.chat.children() or table.state.stop:
        table.give_up()
        return
    doing.name = name
    shares = (side.share_state, side.share_transcript) if side else (True, False)
    table.commands.append(commands.Nest(name, prompt, at, *shares))


def _failed(table: Table, doing: Doing, who: str, trouble: Trouble) -> None:
    state = table.state
    if doing.what != "summary" and (state.stop or (table.chat.on_error == "skip" and doing.name)):
        state.errored += [who] if doing.what == "turn" and not state.stop else []
        table.give_up("failed")
        return
    what = f"the turn of {who}" if doing.what == "turn" else doing.name or f"the {who}"
    error = Failure(code=trouble.error.code, message=f"{what} failed: {trouble.error.message}")
    state.trouble = trouble.model_copy(update={"error": error})


def _resume(table: Table) -> None:
    state, trouble = table.state, table.state.trouble
    state.finished, state.trouble = False, None
    if trouble and trouble.child is not None:
        table.commands.append(commands.ResumeNested(trouble.child))
    elif trouble and trouble.step is not None:
        table.commands.append(commands.RetryStep(trouble.step, *table.limits))


def _sent(table: Table, message: Message, at: int) -> None:
    state = table.state
    state.sent_at, state.floor.streak = at, 0
    for heard in state.unchecked:
        if heard.backstop and heard.backstop.code == "REPLIED":  # now there is more to reply to
            heard.backstop, state.handoff = None, state.floor.last
    hearing.message(table, message, at)
    if state.doing and state.doing.what != "check" and hearing.is_full(table):
        table.give_up()
    _reconsider(table)


def _amended(table: Table) -> None:
    state, doing = table.state, table.state.doing
    state.errored = []  # the new definition says who is in error
    hearing.silence(table)
    if doing and (doing.asks_a_person or state.trouble):
        speaker = table.chat.find(doing.name)
        has_left = doing.name not in state.guests and not (speaker and speaker.available)
        if doing.what == "choice" or (doing.what == "turn" and has_left):
            table.give_up()
    _reconsider(table)


def _reconsider(table: Table) -> None:
    """After a control: a step at work finishes as it began, and one not begun is decided anew."""
    state, doing = table.state, table.state.doing
    if doing is None or doing.what == "check":
        return
    is_nested = doing.what == "side" or doing.name in table.chat.children()
    if hearing.is_over(table):
        if doing.asks_a_person or state.trouble or state.held:
            table.give_up()
        elif is_nested:
            stop = StopRequested(reason=f"{table.chat.name} is ending")
            table.commands.append(commands.TellNested(stop))
    elif not (doing.asks_a_person or is_nested or state.trouble):
        doing.is_stale = True
        if state.held and state.held.unbegun:
            table.give_up()


def _finish(table: Table, error: Failure | None = None) -> None:
    stop, table.state.finished = table.state.stop, True
    if error:
        table.emit(events.ChatFailed(error=error))
    elif stop:
        table.emit(events.ChatEnded(**stop.model_dump()))
    table.commands.append(commands.Finish(error))


def check_amendment(old: Conversation, new: Conversation, state: ChatState) -> Iterator[Problem]:
    name = state.doing and state.doing.name
    if name in old.children() and name not in new.children():
        yield Problem(f"{name!r} is at work. Stop it, or remove it once it has ended.")


def is_closing(chat: Conversation, state: ChatState) -> bool:
    return state.stop is not None or hearing.is_over(Table(chat, state))


def current(chat: Conversation, state: ChatState) -> Conversation:
    def marked(agent: Agent) -> Agent:
        return (
            agent.model_copy(update={"status": "error"}) if agent.name in state.errored else agent
        )

    return chat.model_copy(update={"agents": tuple(map(marked, chat.agents))})
