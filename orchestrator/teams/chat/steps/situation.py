"""What the log says about a conversation, for a step that works in it."""

from collections.abc import Sequence
from typing import Any

from orchestrator.agents import history
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.context import site_for
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.events import Event
from orchestrator.core.messages import Message
from orchestrator.core.step import Step
from orchestrator.core.transcript import MessageReceived, transcript
from orchestrator.teams.chat.base import BaseChat
from orchestrator.teams.chat.events import RoundEnded


class ChatSituation:
    """The transcript as one step finds it, and the part of it that each agent is shown."""

    def __init__(self, chat: BaseChat, step: Step) -> None:
        self.chat, self.step = chat, step
        self.messages = transcript(step.log, calls=False)
        opening = transcript(step.log.first(1))
        self.task = opening[-1] if opening else None

    def shown(self, agent: Agent) -> history.Shown:
        has_policy = agent.policy is not None and not agent.has_own_loop
        if self.chat.selector is None:
            messages = transcript(self.step.log)
        else:
            messages = self.messages if has_policy else self._with_calls_of(agent)
        last = self.chat.max_history
        return history.shown(self.step, agent, messages, last=last, task=self.task)

    def _with_calls_of(self, agent: Agent) -> list[Message]:
        """The transcript, with the tool calls that led to each of this agent's messages."""
        turns = self.step.log.gather(_turns_with_own_calls)
        calls = {t.message.id: t.own_calls for t in turns if t.message.source == agent.name}
        if not calls:
            return self.messages
        return [each for said in self.messages for each in (*calls.get(said.id, ()), said)]

    def site(self, agent: Agent, **turn: Any) -> CallSite:
        rounds = (e.data for e in reversed(self.step.log) if type(e.data) is RoundEnded)
        last = next((ended for ended in rounds if ended.outcome == "spoke"), None)
        so_far = {"round": last.round if last else 0, "previous_speaker": last and last.speaker}
        return site_for(
            self.step,
            self.chat,
            agent,
            message_count=len(self.messages),
            participants=tuple(member.name for member in self.chat.agents),
            **so_far | turn,
        )


def _turns_with_own_calls(event: Event) -> Sequence[MessageReceived]:
    return (event.data,) if type(event.data) is MessageReceived and event.data.own_calls else ()
