"""Starting a nested chat or a team that is a participant, and bringing back its result."""

import itertools
from typing import Any

from orchestrator.agents.functions import call_function
from orchestrator.core import jsontext
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.events import event_at
from orchestrator.core.messages import Message, as_script, message_behind
from orchestrator.core.result import TeamResult
from orchestrator.core.step import Step
from orchestrator.core.transcript import MessageReceived
from orchestrator.teams.chat import events, work
from orchestrator.teams.chat.base import BaseChat
from orchestrator.teams.chat.steps.situation import ChatSituation


def check_triggers(chat: BaseChat, job: work.CheckTriggers, step: Step) -> events.NestedBriefed:
    situation = ChatSituation(chat, step)
    site, messages = situation.site(Agent(job.agent)), _up_to(job.message_at, situation)
    sites = (site.named(str(number)) for number in itertools.count(1))
    for inner in chat.nested_chats:
        is_cued = inner.name in job.cued
        if inner.state_key is not None and step.state.get(inner.state_key):
            del step.state[inner.state_key]
            is_cued = True
        if is_cued or (
            inner.when and call_function(next(sites), inner.when, list(messages), step.state)
        ):
            prompt = (
                inner.filled(site.inputs).prompt or event_at(step.log, job.message_at).data.text()
            )
            return events.NestedBriefed(name=inner.name, prompt=prompt, seen=step.log[-1].id)
    return events.NestedBriefed()


def _up_to(event_id: int, situation: ChatSituation) -> list[Message]:
    """The transcript as far as that event's message. A person's answer is stored just before it."""
    later = itertools.takewhile(lambda event: event.id >= event_id, reversed(situation.step.log))
    *_, cue = (event.data.message for event in later if isinstance(event.data, MessageReceived))
    messages = situation.messages
    last = next(at for at in reversed(range(len(messages))) if messages[at].id == cue.id)
    return messages[: last + 1]


def brief_participant(
    chat: BaseChat, job: work.BriefParticipant, step: Step
) -> events.NestedBriefed:
    shown = ChatSituation(chat, step).shown(Agent(job.agent)).with_summary()
    prompt = as_script(shown) if shown[1:] else shown[0].quote
    return events.NestedBriefed(name=job.agent, prompt=prompt, seen=step.log[-1].id)


def collect(chat: BaseChat, job: work.CollectFromNested, step: Step) -> MessageReceived:
    result = step.report(job.child)
    briefed = next(e.data for e in reversed(step.log) if isinstance(e.data, events.NestedBriefed))
    fields = _as_a_turn(result) if chat.find(job.agent) else _as_a_summary(job.agent, result)
    tokens = result.usage.input_tokens + result.usage.output_tokens
    return MessageReceived(message=Message(job.agent, tokens=tokens, **fields), seen=briefed.seen)


def _as_a_turn(result: TeamResult) -> dict[str, Any]:
    last = message_behind(result.output, result.messages)
    return {
        "content": "" if result.output is None else jsontext.as_text(result.output),
        "status": "truncated" if last and last.is_truncated else "complete",
    }


def _as_a_summary(name: str, result: TeamResult) -> dict[str, Any]:
    cut = next((m for m in result.messages if m.is_truncated and m.quote == result.summary), None)
    structured = {"reflection": result.reflection.model_dump()} if result.reflection else {}
    return {
        "content": cut.words if cut else result.summary,
        "status": "truncated" if cut else "complete",
        "metadata": {"nested": name, "stop_code": result.stop_code} | structured,
    }
