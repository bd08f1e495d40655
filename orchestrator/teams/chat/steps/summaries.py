"""Summing up a conversation that has ended."""

from orchestrator.agents.briefs import Brief
from orchestrator.agents.loop import consult, respond
from orchestrator.agents.structured import AnswerType
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.events import StepFailed
from orchestrator.core.messages import USER, Message, as_script
from orchestrator.core.result import Reflection
from orchestrator.core.step import Step
from orchestrator.core.transcript import MessageReceived
from orchestrator.teams.chat import events, work
from orchestrator.teams.chat.base import BaseChat
from orchestrator.teams.chat.steps.situation import ChatSituation


def summarise(chat: BaseChat, job: work.Summarise, step: Step) -> events.ChatSummarised:
    situation = ChatSituation(chat, step)
    site, messages = situation.site(Agent(job.agent)), situation.messages
    if callable(chat.summary):
        return events.ChatSummarised(summary=consult(site, Brief(), chat.summary, messages).value)
    if chat.summary not in ("llm", "reflection"):
        return events.ChatSummarised(summary=_last_words(step))

    script = f"A conversation:\n{as_script(messages)}"
    if chat.summary == "llm":
        prompt = f"{script}\n\nSum it up in a few sentences: what was asked, and what came of it."
        return events.ChatSummarised(summary=respond(site, [Message(USER, prompt)], Brief()).value)
    kind = AnswerType(Reflection)
    prompt = f"{script}\n\nSay what was decided, what is open, and who said what. {kind.request}"
    brief = Brief(
        read=kind.read,
        dry_answer=lambda: '{"open_points": ["[echo]"]}',
    )
    reflection = respond(site, [Message(USER, prompt)], brief).value
    return events.ChatSummarised(summary=_in_words(reflection), reflection=reflection)


def _last_words(step: Step) -> str:
    """Return the last message to be stored, which is never one sent during the last turn."""
    said = (e.data.message for e in reversed(step.log) if isinstance(e.data, MessageReceived))
    if last := next((message for message in said if not message.is_call), None):
        return last.quote
    failures = (e.data for e in reversed(step.log) if isinstance(e.data, StepFailed))
    return next((f"{f.agent} failed: {f.error.message}" for f in failures), "Nothing was said.")


def _in_words(reflection: Reflection) -> str:
    parts = {
        "Decisions": reflection.decisions,
        "Open points": reflection.open_points,
        "Who said what": [f"{name}: {said}" for name, said in reflection.contributions.items()],
    }
    return "\n".join(
        f"{title}:" + ("".join(f"\n- {item}" for item in items) or " none")
        for title, items in parts.items()
    )
