"""The messages that a pydantic-ai agent starts from, which are ours to summarise."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as lib

from orchestrator.agents import context_window, prompts
from orchestrator.agents.briefs import Brief
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.model_calls import contents_of
from orchestrator.agents.summaries import Window
from orchestrator.core.definitions.model import Model
from orchestrator.core.exchange import ModelRequest, Turn
from orchestrator.core.messages import Message
from orchestrator.models import wire


class Opening:
    """The agent keeps the messages that it was given. A summary changes only what is sent."""

    def __init__(self, site: CallSite, messages: Sequence[Message], brief: Brief) -> None:
        task = brief.task or (messages[-1] if messages else None)
        self._step = site.step
        self.turns = prompts.turns(site.agent, messages, task)
        self.window = Window(site.step, site.agent.name, messages, brief.shared, len(self.turns))
        self._given = self._as_messages(self.fitted().turns)
        self._content = _content_of(self._given)

    def history_and_prompt(self) -> tuple[list[lib.ModelMessage], Any]:
        *history, last = self._given
        [prompt] = (part.content for part in last.parts if isinstance(part, lib.UserPromptPart))
        return history, prompt

    def rest_of(self, messages: Sequence[lib.ModelMessage]) -> Sequence[lib.ModelMessage] | None:
        """What follows the opening, or None if the agent's hooks have rewritten that.

        They may have taken out what its model must not see, so our own copy won't do then.
        """
        count = len(self._given)
        return messages[count:] if _content_of(messages[:count]) == self._content else None

    def fitted(self) -> context_window.FittedTurns:
        return context_window.fit(self.window.shown(self.turns), self.window.room)

    def shortened_in(self, messages: Sequence[lib.ModelMessage]) -> list[lib.ModelMessage]:
        """The messages with the opening as it fits now, and with the agent's system prompts."""
        count = len(self._given)
        parts = (part for message in messages[:count] for part in message.parts)
        system = [part for part in parts if isinstance(part, lib.SystemPromptPart)]
        first, *others = self._as_messages(self.fitted().turns)
        assert isinstance(first, lib.ModelRequest)
        return [replace(first, parts=[*system, *first.parts]), *others, *messages[count:]]

    def _as_messages(self, turns: Sequence[Turn]) -> list[lib.ModelMessage]:
        contents = contents_of(self._step, turns)
        unnamed = Model.model_construct(name="")
        return wire.to_messages(ModelRequest(unnamed, "", turns, contents=contents))


def _content_of(messages: Sequence[lib.ModelMessage]) -> list[Any]:
    parts = (part for message in messages for part in message.parts)
    said = (getattr(part, "content", part) for part in parts if part.part_kind != "system-prompt")
    return [list(content) if isinstance(content, list) else content for content in said]
