"""Asking a model or the user's code who speaks next, and whether to stop."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.agents import history
from orchestrator.agents.briefs import Brief
from orchestrator.agents.functions import call_function
from orchestrator.agents.loop import try_to_answer
from orchestrator.core import jsontext
from orchestrator.core.definitions import stored
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.instances import Instance, fields_of
from orchestrator.core.events import start_of
from orchestrator.core.messages import Message
from orchestrator.core.step import Step
from orchestrator.teams.chat import events, work
from orchestrator.teams.chat.base import BaseChat
from orchestrator.teams.chat.selection.asked import ManualSelector
from orchestrator.teams.chat.selection.selector import Choice, SpeakerPool
from orchestrator.teams.chat.steps.situation import ChatSituation


def choose_speaker(
    chat: BaseChat, job: work.ChooseSpeaker, step: Step
) -> events.SpeakerProposed | events.StepOutdated:
    situation, start = ChatSituation(chat, step), start_of(step.log)
    everyone = [agent.filled(start.inputs) for agent in chat.agents]
    eligible = [agent for agent in everyone if agent.name in job.candidates and agent.available]
    pool = SpeakerPool(
        eligible, everyone, job.floor, len(situation.messages), start.seed, chat.model
    )
    method = chat.selector and chat.selector.for_pool(pool).filled(start.inputs)
    if not method or not method.eligible(pool) or isinstance(method, ManualSelector):
        return events.StepOutdated()
    host = _InStep(situation, job, pool)
    choice = method.choose(pool) or method.consult(pool, host)
    return events.SpeakerProposed(**vars(choice), tokens=step.tokens(), **host.checkpoint())


class _InStep:
    """The `SelectorHost` of a step."""

    def __init__(
        self, situation: ChatSituation, job: work.ChooseSpeaker, pool: SpeakerPool
    ) -> None:
        self._pool = pool
        self.messages: Sequence[Message] = situation.messages
        if situation.step.history:
            earlier = (said for said in history.whole(situation.step) if not said.is_call)
            self.messages = [*earlier, *situation.messages]
        self.state: dict[str, Any] = situation.step.state
        self._site = situation.site(Agent(job.agent))
        self._numbers = itertools.count(1)
        self._restored: tuple[str, Any] | None = None

    def call(self, function: Callable[..., Any], *offered: Any) -> Any:
        return call_function(self._site.named(str(next(self._numbers))), function, *offered)

    def ask(self, agent: Agent, prompt: str, read: Callable[[str], Choice]) -> Choice | None:
        brief = Brief(read=read, dry_answer=self._pool.next_in_line)
        choice: Choice | None = try_to_answer(replace(self._site, agent=agent), prompt, brief)
        return choice

    def restore(self, selector: Instance) -> Any:
        step, key = self._site.step, jsontext.digest(stored.as_data(selector, {}))[:12]
        earlier = (e.data for e in reversed(step.log) if type(e.data) is events.SpeakerProposed)
        saved = next((found.fields for found in earlier if found.selector == key), None)
        self._restored = key, selector.make(step.resolve, saved)
        return self._restored[1]

    def checkpoint(self) -> dict[str, Any]:
        if self._restored is None:
            return {}
        return {"selector": self._restored[0], "fields": fields_of(self._restored[1])}


def check_conditions(
    chat: BaseChat, job: work.CheckConditions, step: Step
) -> events.ConditionsChecked:
    situation = ChatSituation(chat, step)
    reasons: dict[str, str] = {}
    site = situation.site(Agent(job.agent))
    for key, condition in chat.functions_to_check().items():
        said = situation.messages[: job.count]
        returned = call_function(site.named(key), condition.function, said, step.state)
        reasons |= {key: stop.reason} if (stop := condition.stop_for(returned)) else {}
    return events.ConditionsChecked(reasons=reasons)
