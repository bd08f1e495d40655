"""The texts that an entry of a transcript holds, each under the name by which it is fetched."""

from collections.abc import Sequence

from orchestrator.console.markup import pretty
from orchestrator.core import jsontext
from orchestrator.core.events import RunStarted, ToolCalled
from orchestrator.core.transcript import MessageReceived
from orchestrator.queries.ancestry import Ancestry
from orchestrator.queries.children import ItemView
from orchestrator.queries.excerpts import TranscriptEntry
from orchestrator.queries.journal import Call
from orchestrator.teams.chat.events import ChatSummarised
from orchestrator.teams.crew.events import TaskDrafted, VoteCast

LONGEST_SHOWN = 20_000
LONGEST_OUTPUT = 1_000_000
_LONGEST_PART = 100
_OUTCOMES = {"ask": "Answer", "signal": "Data", "model": "Reply"}


def of(entry: TranscriptEntry) -> dict[str, str]:
    match fact := entry.event.data:
        case RunStarted():
            opening = {str(number): said.content for number, said in enumerate(fact.opening)}
            return opening | {"inputs": pretty(fact.inputs)}
        case ToolCalled():
            return {"arguments": pretty(entry.arguments), "result": pretty(entry.result)}
        case MessageReceived():
            return {"text": fact.message.content}
        case TaskDrafted():
            return {"text": pretty(fact.output)}
        case VoteCast():
            vote = f"{fact.task}: {fact.agent} votes for the draft of {entry.voted_for}."
            return {"text": f"{vote} {fact.reason}".strip()}
        case ChatSummarised():
            return {"text": fact.summary}
    return {"text": fact.describe()}


def given(child: ItemView | Ancestry, others: Sequence[ItemView] = ()) -> str:
    """What a child was given, in a line. What it shares with all the `others` comes last."""
    parts = [(all(o.task == child.task for o in others), child.task)] if child.task else []
    for name, value in child.inputs.items():
        is_shared = all(other.inputs.get(name) == value for other in others)
        parts.append((is_shared, f"{name}: {jsontext.as_text(value)}"))
    in_order = (text for _, text in sorted(parts, key=lambda part: part[0]))
    return " · ".join(text[:_LONGEST_PART] + "…" * (len(text) > _LONGEST_PART) for text in in_order)


def of_call(call: Call) -> dict[str, str]:
    """The texts of a call in a workflow's journal, by their labels."""
    found = {}
    if call.request is not None:
        found["Arguments" if call.kind == "tool" else "Question"] = pretty(call.request)
    if "error" in call.outcome:
        found["Error"] = call.outcome["error"]["message"]
    elif call.kind == "children":  # the outcome has the result of an only child, and no others
        results = call.outcome.get("value")
        if results and results[0]["status"] == "completed":
            found["Output"] = pretty(results[0]["output"])
    elif "value" in call.outcome and call.kind != "sleep":
        found[_OUTCOMES.get(call.kind, "Result")] = pretty(call.outcome["value"])
    return found
