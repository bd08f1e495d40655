"""The texts that an entry of a transcript holds, each under the name by which it is fetched."""

from orchestrator.console.markup import pretty
from orchestrator.core.events import RunStarted, ToolCalled
from orchestrator.core.transcript import MessageReceived
from orchestrator.queries.excerpts import TranscriptEntry
from orchestrator.teams.chat.events import ChatSummarised
from orchestrator.teams.crew.events import TaskDrafted, VoteCast

LONGEST_SHOWN = 20_000
LONGEST_OUTPUT = 1_000_000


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
