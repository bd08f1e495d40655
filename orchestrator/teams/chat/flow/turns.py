"""Choosing who speaks next, starting that turn, and handling its reply."""

from typing import Any

from orchestrator.core.commands import Ask
from orchestrator.core.conversations import ConversationJoined
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.definitions.stored import guest_from_data
from orchestrator.core.events import Failure
from orchestrator.core.messages import USER, Message
from orchestrator.core.requests import Question, RequestAnswered
from orchestrator.core.transcript import MessageReceived
from orchestrator.teams.chat import events, work
from orchestrator.teams.chat.flow import messages
from orchestrator.teams.chat.flow.state import Doing, FlowContext, Guest, Trouble
from orchestrator.teams.chat.participants import TeamAgent
from orchestrator.teams.chat.selection.asked import ManualSelector
from orchestrator.teams.chat.selection.selector import Choice, SpeakerPool, round_robin
from orchestrator.teams.chat.termination.condition import Stop

_NO_SPEAKER = Stop(code="NO_SPEAKER", reason="Nobody is eligible to speak")


def select(flow: FlowContext) -> None:
    """Give the next turn to a handoff's target, or else to whomever the selector chooses."""
    chat, state, pool = flow.chat, flow.state, _pool(flow)
    wanted, last = state.handoff, state.floor.last
    method = chat.selector and chat.selector.for_pool(pool)
    if wanted == USER and not chat.find(USER):
        question = Question(prompt=f"{last} asks you:", agent=USER)
        _ask(flow, Doing(what="user"), question, chat.deadline)
    elif wanted and (wanted in pool.names or _is_welcome_guest(flow, wanted)):
        reason = f"handoff from {last}" if state.rounds else "named to start"
        _give_turn(flow, pool, Choice(wanted, reason))
    elif method is None and pool.agents and not wanted:
        _give_turn(flow, pool, Choice(pool.names[0], "the first agent"))
    elif method is None or not method.eligible(pool):
        state.stop = _NO_SPEAKER
    elif isinstance(method, ManualSelector):
        prompt = f"Who speaks next: {', '.join(pool.names)}?"
        question = Question(prompt=prompt, agent=method.admin, choices=tuple(pool.names))
        _ask(flow, Doing(what="choice"), question, method.deadline)
    elif choice := method.choose(pool):
        _give_turn(flow, pool, choice)
    else:
        state.doing = Doing(what="choice")
        floor = state.floor.model_copy(deep=True)
        flow.start(work.ChooseSpeaker(agent="selector", candidates=tuple(pool.names), floor=floor))


def on_proposed(flow: FlowContext, choice: Choice) -> None:
    """Give the turn to the speaker that a step or a person chose.

    If that one may no longer speak, or something else has come up, the choice is made again.
    """
    state, pool = flow.state, _pool(flow)
    is_stale, state.doing = state.doing and state.doing.is_stale, None
    if choice.speaker in pool.names and not (is_stale or state.stop or state.unchecked):
        _give_turn(flow, pool, choice)


def on_answered(flow: FlowContext, doing: Doing, answer: RequestAnswered, at: int) -> None:
    """Handle a person's answer, which is a choice of speaker or a message."""
    if doing.what == "choice":
        pool, reason = _pool(flow), f"chosen by {answer.by or 'default'}"
        if answer.by is None and pool.agents and answer.value not in pool.names:
            on_proposed(flow, round_robin(pool, "nobody chose in time"))
        else:
            on_proposed(flow, Choice(answer.value, reason))
        return
    said = MessageReceived(
        message=Message(
            doing.name or USER,
            answer.value,
            role="user",
            status="complete" if answer.by else "defaulted",
            files=answer.files,
        )
    )
    flow.emit(said)
    if doing.what == "turn":
        on_spoken(flow, said, at)
    else:
        flow.state.doing, flow.state.handoff = None, flow.state.floor.last
        flow.state.floor.streak = 0
        messages.add(flow, said.message, at)


def on_spoken(flow: FlowContext, turn: MessageReceived, at: int) -> None:
    """End the round with the speaker's message, and note any handoff in it."""
    state, said = flow.state, turn.message
    state.doing, state.handoff, state.rounds = None, said.handoff, state.rounds + 1
    if turn.guest and said.handoff:
        _welcome(flow, turn.guest, at)
    state.floor.taken_by(said.source, flow.names)
    flow.emit(events.RoundEnded(round=state.rounds, speaker=said.source))

    ending = None
    is_reply = flow.chat.selector is None and said.handoff is None
    asks_the_user = said.handoff == USER and not flow.chat.find(USER)
    if state.sent_at > (turn.seen or at) and (is_reply or asks_the_user):
        state.handoff = said.source  # it has yet to see what was sent meanwhile
    elif is_reply:
        ending = Stop(code="REPLIED", reason=f"{said.source} replied")
    # In a group chat, a message that also names the next speaker is a contribution like any other.
    is_passed_on = flow.chat.selector is None or said.only_hands_off
    is_handed_on = is_passed_on and said.handoff not in (None, USER)
    state.handed_on = state.handed_on + 1 if is_handed_on else 0
    messages.add(flow, said, at, seen=turn.seen, ending=ending)


def start_where_left(flow: FlowContext, joined: ConversationJoined, at: int) -> None:
    """Start with the agent at which the last run ended, unless another is named or it has left."""
    if joined.guest:
        _welcome(flow, joined.guest, at)
    name = joined.agent
    if (
        name
        and not flow.state.handoff
        and (name in _pool(flow).names or _is_welcome_guest(flow, name))
    ):
        flow.state.handoff = name


def _welcome(flow: FlowContext, stored: dict[str, Any], at: int) -> None:
    guest = guest_from_data(stored)
    flow.state.guests.pop(guest.name, None)
    if guest.available:
        flow.state.guests[guest.name] = Guest(at=at, is_asked=guest.is_asked)


def has_only_handed_off(flow: FlowContext) -> bool:
    """Whether the chat has reached the default limit on rounds without an answer.

    A swarm has no answer while its last turn is a handoff. A group chat has none if every turn was
    only a handoff.
    """
    chat, state = flow.chat, flow.state
    is_out_of_rounds = state.stop is not None and state.stop.code == "MAX_ROUNDS"
    is_unanswered = state.handed_on >= (1 if chat.selector is None else state.rounds)
    return is_out_of_rounds and is_unanswered and not chat.limits_a_count


def fail_for_no_answer(flow: FlowContext) -> None:
    state = flow.state
    message = (
        f"after {state.rounds} turns nobody has answered: {state.floor.last} handed off to "
        f"{state.handoff}. Tell the agents when to answer, or take out the handoffs that lead "
        "back. Then amend the run, and resume it."
    )
    state.stop, state.rounds_in_vain = None, state.rounds
    state.trouble = Trouble(error=Failure(code="NO_ANSWER", message=message))


def _pool(flow: FlowContext) -> SpeakerPool:
    """Return the agents who may speak next, with what a selector needs to choose among them."""
    chat, state, floor = flow.chat, flow.state, flow.state.floor

    def is_eligible(agent: Agent) -> bool:
        most = agent.max_consecutive_replies
        has_said_enough = most is not None and agent.name == floor.last and floor.streak >= most
        return chat.may_follow(floor.last, agent.name) and not has_said_enough

    eligible = [agent for agent in flow.selectable() if is_eligible(agent)]
    return SpeakerPool(eligible, chat.agents, floor, state.count, state.seed, chat.model)


def _is_welcome_guest(flow: FlowContext, name: str) -> bool:
    state = flow.state
    is_guest = name in state.guests and name not in (*flow.names, *state.errored)
    return is_guest and flow.chat.may_follow(state.floor.last, name)


def _give_turn(flow: FlowContext, pool: SpeakerPool, choice: Choice) -> None:
    """Start a round. The speaker's turn is a nested team, a request to a person, or a step."""
    chat, state = flow.chat, flow.state
    name, number, agent = choice.speaker, state.rounds + 1, chat.find(choice.speaker)
    if chat.selector:
        chat.selector.charge(pool, name)
    others = tuple(other for other in pool.names if other != name)
    flow.emit(events.RoundStarted(round=number))
    flow.emit(events.SpeakerSelected(**vars(choice), round=number, alternatives=others))

    state.doing = Doing(what="turn", name=name)
    if isinstance(agent, TeamAgent):
        flow.start(work.BriefParticipant(agent=name))
    elif (agent or state.guests[name]).is_asked:
        question = Question(prompt=f"It is the turn of {name}.", agent=name)
        _ask(flow, state.doing, question, (agent and agent.deadline) or chat.deadline)
    else:
        guest_at = None if agent else state.guests[name].at
        flow.start(work.TakeTurn(agent=name, round=number, guest_at=guest_at))


def _ask(flow: FlowContext, doing: Doing, question: Question, deadline: Deadline | None) -> None:
    flow.state.doing = doing.model_copy(update={"asks_a_person": True})
    in_words = question.model_copy(update={"needs_text": True})
    flow.commands.append(Ask(in_words, flow.state.last_at, deadline))
