"""What the log says about a conversation, for a step that works in it."""

from dataclasses import replace
from typing import Any

from orchestrator.agents import history
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.context import site_for
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.step import Step
from orchestrator.core.transcript import messages_in, transcript, with_own_calls
from orchestrator.teams.chat.base import BaseChat
from orchestrator.teams.chat.events import RoundEnded


class ChatSituation:
    """The transcript as one step finds it, and the part of it that each agent is shown."""

    def __init__(self, chat: BaseChat, step: Step) -> None:
        self.chat, self.step = chat, step
        self.messages = transcript(step.log, calls=False)
        """In a turn of a chat with `max_history`, some of those that aren't shown are missing."""
        self._missing = step.log.gap.messages
        opening = step.log.first(1).gather(messages_in)
        self.task = opening[-1] if opening else None
        self._opens_with_calls = any(message.is_call for message in opening)

    def shown(self, agent: Agent) -> history.Shown:
        if self.chat.selector is None:
            messages = transcript(self.step.log)
        else:
            messages = (
                self.messages
                if agent.has_plain_policy
                else with_own_calls(self.messages, self.step.log, agent.name)
            )
        shown = history.shown(
            self.step,
            agent,
            messages,
            last=self.chat.max_history,
            task=self.task,
            missing=self._missing,
        )
        if self.chat.selector and self._opens_with_calls:  # it is not shown all that is stored
            return replace(shown, shared=replace(shown.shared, stored=None))
        return shown

    def site(self, agent: Agent, **turn: Any) -> CallSite:
        rounds = (e.data for e in reversed(self.step.log) if type(e.data) is RoundEnded)
        last = next((ended for ended in rounds if ended.outcome == "spoke"), None)
        so_far = {"round": last.round if last else 0, "previous_speaker": last and last.speaker}
        return site_for(
            self.step,
            self.chat,
            agent,
            message_count=len(self.messages) + self._missing,
            participants=tuple(member.name for member in self.chat.agents),
            **so_far | turn,
        )
