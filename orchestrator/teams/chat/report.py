"""A conversation's part of the result."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Any

from orchestrator.core.definitions.model import Usage
from orchestrator.core.events import StepFailed, StepRetrying, start_of
from orchestrator.core.kind import Record
from orchestrator.core.log import Log
from orchestrator.core.messages import USER
from orchestrator.core.transcript import MessageReceived, transcript
from orchestrator.teams.chat import events, work
from orchestrator.teams.chat.base import BaseChat


def report(chat: BaseChat, record: Record) -> dict[str, Any]:
    messages, facts = transcript(record.log), [event.data for event in record.log]
    said = [fact.message for fact in facts if isinstance(fact, MessageReceived) and not fact.sent]
    turns = [f for f in facts if isinstance(f, events.RoundEnded) and f.outcome == "spoke"]
    speaker = turns[-1].speaker if turns else None
    last = next((message for message in reversed(said) if message.source == speaker), None)
    ended = next((fact for fact in facts if isinstance(fact, events.ChatEnded)), None)
    summed = next((fact for fact in facts if isinstance(fact, events.ChatSummarised)), None)
    count = sum(not message.is_call for message in messages)
    brief = f"{count} message{'s' * (count != 1)}" + (f". {ended.reason}" if ended else "")
    if ended and (late := _sent_too_late(record.log)):
        brief += f". {late} sent during the last turn got no answer"
    participants = list(
        dict.fromkeys([*(a.name for a in chat.agents), *(t.speaker for t in turns)])
    )
    is_handed = last and last.handoff and last.handoff != USER and chat.selector is None
    return {
        "messages": messages,
        "agent": last.handoff if last and is_handed else speaker,
        "output": last.content if last and ended else None,
        "stop_code": ended and ended.code,
        "stop_reason": ended and ended.reason,
        "summary": summed.summary if summed else brief,
        "reflection": summed and summed.reflection,
        "rounds": len(turns),
        "participants": participants,
        "metrics": _metrics(record, participants),
    }


def _sent_too_late(log: Log) -> int:
    """How many messages were sent during the last turn."""
    said = [(event.id, event.data) for event in log if isinstance(event.data, MessageReceived)]
    turn_at, turn = next(((at, fact) for at, fact in reversed(said) if not fact.sent), (0, None))
    return sum(turn.seen < at < turn_at for at, _ in said) if turn and turn.seen else 0


def _metrics(record: Record, participants: list[str]) -> dict[str, Any]:
    turns = {step.number: step for step in record.steps if isinstance(step.work, work.TakeTurn)}
    used = defaultdict(list)
    for step in turns.values():
        used[step.work.agent].append(step.usage)
    for team in record.nested:
        used[team.name].append(team.usage)

    messages = Counter(message.source for message in start_of(record.log).opening)
    began, times, failed = record.log[0].time, [], 0
    for event in record.log:
        match event.data:
            case MessageReceived(message=message):
                messages[message.source] += 1
            case events.RoundStarted():
                began = event.time
            case events.RoundEnded(outcome="spoke"):
                times.append((event.time - began).total_seconds())
            case StepRetrying(step=number) | StepFailed(step=number):
                failed += number in turns

    def tokens(name: str) -> int:
        total = Usage.total(used[name])
        return total.input_tokens + total.output_tokens

    return {
        "participants": {
            name: {"messages": messages[name], "tokens": tokens(name)} for name in participants
        },
        "mean_response_seconds": round(fmean(times), 3) if times else None,
        "responses": {"succeeded": len(times), "failed": failed},
    }
