"""The instructions and turns that a model is given for an agent."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile

from orchestrator.core.definitions.agent import Agent
from orchestrator.core.exchange import ModelReply, Turn, UserTurn
from orchestrator.core.messages import USER, Message

CALL_CUT_OFF = "Your last reply hit the token limit, so none of its tool calls were run."
REPEATING = "You had this result already. If it is enough, answer now in plain words."
NO_HANDOFFS = "Only a turn in a chat or a swarm can be handed off."
UNREADABLE = "That answer can't be used:"
EMPTY_REPLY = "Your reply was empty. Give your answer."
CALL_AS_TEXT = (
    "You wrote a tool call as text, so it was not run. Make it as a real tool call. "
    'If you only meant to show it, put "For example:" right before it.'
)
_CUT_OFF = " [... cut off by the token limit]"


def instructions(agent: Agent, briefing: str = "", messages: Sequence[Message] = ()) -> str:
    lines = [
        f"You are {agent.name}.",
        agent.role and f"Your role: {agent.role}",
        agent.goal and f"Your goal: {agent.goal}",
        agent.backstory and f"Your background: {agent.backstory}",
        briefing,
        *(message.content for message in takewhile(_is_system, messages)),
        str(agent.instructions),
    ]
    return "\n".join(line.strip() for line in lines if line)


def turns(agent: Agent, messages: Sequence[Message], task: Message | None) -> list[Turn]:
    """The messages as turns. Others' name their speaker, as few providers take a name field."""
    made = ((turn(agent.name, message), message) for message in dropwhile(_is_system, messages))
    return [
        replace(each, pinned=True)
        if _is_same(message, task) and isinstance(each, UserTurn)
        else each
        for each, message in made
    ]


def _is_same(message: Message, task: Message | None) -> bool:
    """A message with an id comes from the log, which may give a fresh copy each time."""
    if task is None or message.id != task.id:  # far quicker than comparing whole messages
        return False
    return message is task or (bool(task.id) and message == task)


def _is_system(message: Message) -> bool:
    return message.role == "system" and not message.files


def turn(agent: str, message: Message) -> Turn:
    # Earlier calls go as text: providers reject calls of tools that this agent doesn't have.
    if message.content_type == "function_call":
        return UserTurn(f"({message.source} called {message.content})")
    if message.content_type == "function_result":
        return UserTurn(f"(It gave: {message.content})", files=message.files)
    if message.content_type == "image":
        return UserTurn(
            f"{message.source} shows an image.", image=message.content, files=message.files
        )
    if message.role == "system":
        return UserTurn(f"(A note from the system: {message.content})", files=message.files)
    is_own = message.source == agent and (message.role != "user" or agent != USER)
    if is_own and not message.files:  # providers take none in a reply
        return ModelReply(text=message.content)
    text = message.content + (_CUT_OFF if message.status == "truncated" else "")
    text = text if message.source == USER else f"{message.source}: {text}"
    return UserTurn(text, files=message.files)
