"""Taking one turn."""

import functools
from collections.abc import Callable, Sequence

from orchestrator.agents.briefs import Answer, Brief
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.loop import respond, with_own_output_type
from orchestrator.agents.tools import Handoff
from orchestrator.core.conversations import ConversationJoined
from orchestrator.core.definitions.agent import Agent, roster, transfer_name
from orchestrator.core.definitions.stored import guest_from_data
from orchestrator.core.definitions.tool import tool
from orchestrator.core.errors import StepError, unknown
from orchestrator.core.events import event_at
from orchestrator.core.exchange import ToolResult
from orchestrator.core.messages import USER, Message, Role, transfer_notice
from orchestrator.core.step import Step
from orchestrator.core.text import excerpt
from orchestrator.core.transcript import MessageReceived
from orchestrator.teams.chat import events, work
from orchestrator.teams.chat.base import BaseChat
from orchestrator.teams.chat.participants import TeamAgent
from orchestrator.teams.chat.steps.situation import ChatSituation

_ROLES: dict[str, Role] = {"human": "user", "tool": "tool"}
_OWN_CALL_CHARACTERS = 2000


def take_turn(
    chat: BaseChat, turn: work.TakeTurn, step: Step
) -> MessageReceived | events.StepOutdated:
    agent = _speaker(chat, turn, step)
    if agent is None or not agent.available or agent.is_asked or isinstance(agent, TeamAgent):
        return events.StepOutdated()
    situation, is_swarm = ChatSituation(chat, step), chat.selector is None
    site = situation.site(agent, round=turn.round)
    shown, others = situation.shown(agent), [other.name for other in chat.agents]
    is_model = not agent.has_plain_policy
    brief = Brief(
        _briefing(chat, site) if is_model else "",
        exits=[_exit_to(name, chat, site) for name in agent.handoffs] if is_model else (),
        takes_handoffs=True,
        task=situation.task,
        shared=shown.shared,
        takes_truncated=not is_swarm,  # a swarm's reply is its answer
    )
    answer = respond(site, shown.messages, with_own_output_type(brief, site))

    handoff = answer.value if isinstance(answer.value, Handoff) else None
    if handoff and not handoff.agent and handoff.name not in (*others, USER):
        message = f"{agent} handed off to an {unknown('agent', handoff.name, [*others, USER])}"
        raise StepError(message, code="UNKNOWN_SPEAKER", retry=False)
    calls = _as_messages(agent, answer.results)
    return MessageReceived(
        message=_message(agent, answer, handoff, step.tokens()),
        seen=step.log[-1].id,
        calls=calls if is_swarm else (),
        own_calls=() if is_swarm else tuple(map(_shortened, calls)),
        guest=handoff.agent if handoff and handoff.name not in others else None,
    )


def _speaker(chat: BaseChat, turn: work.TakeTurn, step: Step) -> Agent | None:
    if turn.guest_at is None:
        return chat.find(turn.agent)
    handed = event_at(step.log, turn.guest_at).data
    assert isinstance(handed, MessageReceived | ConversationJoined) and handed.guest
    return chat.served(guest_from_data(handed.guest))


def _message(agent: Agent, answer: Answer, handoff: Handoff | None, tokens: int) -> Message:
    content = answer.value
    if handoff:
        content = answer.text if answer.text.strip() else transfer_notice(handoff.name)
    return Message(
        agent.name,
        content,
        role=_ROLES.get(agent.kind, "assistant"),
        content_type=answer.content_type,
        status="truncated" if answer.truncated else "complete",
        handoff=handoff.name if handoff else None,
        tokens=tokens,
        metadata=answer.metadata,
    )


def _as_messages(agent: Agent, results: Sequence[ToolResult]) -> tuple[Message, ...]:
    messages = []
    for result in results:
        call = f"{result.call.name} {result.call.arguments}"
        messages.append(Message(agent.name, call, content_type="function_call"))
        messages.append(
            Message(
                agent.name,
                result.text,
                role="tool",
                content_type="function_result",
                files=result.files,
            )
        )
    return tuple(messages)


def _shortened(call: Message) -> Message:
    """Cut a tool call or its result short, since each later turn of its author pays for it."""
    return call.model_copy(update={"content": excerpt(call.content, _OWN_CALL_CHARACTERS)})


def _exit_to(name: str, chat: BaseChat, site: CallSite) -> Callable[..., Handoff]:
    if (agent := chat.find(name)) is None:
        return _transfer_tool(name, "The person whom you are helping.")
    agent = agent.filled(site.inputs)
    return _transfer_tool(name, agent.description or agent.role)


@functools.lru_cache(maxsize=1024)
def _transfer_tool(name: str, about: str) -> Callable[..., Handoff]:
    description = f"Hand the conversation to {name}. {about}".strip()
    return tool(lambda: Handoff(name), name=transfer_name(name), description=description)


def _briefing(chat: BaseChat, site: CallSite) -> str:
    others = [agent.filled(site.inputs) for agent in chat.agents if agent.name != site.agent.name]
    lines = [chat.filled(site.inputs).description]
    if others and chat.selector:
        lines += [
            "You are in a group chat with:",
            roster(others),
            "Write only your own next message.",
        ]
    return "\n".join(filter(None, lines))
