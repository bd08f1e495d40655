"""A conversation's history: the events that hold its messages, and summaries of its beginning.

History is counted in *entries*. An entry is a message, after the tool calls that led to it.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Protocol

from orchestrator.core.events import Event, Fact, RunCancelled, RunStarted, StepFact
from orchestrator.core.messages import USER, Message
from orchestrator.core.requests import RequestAnswered, RequestOpened
from orchestrator.core.transcript import MessageReceived, messages_in

IfBusy = Literal["queue", "reject", "interrupt"]
Entry = tuple[Message, ...]

NOT_SHOWN = "a model could not take that, so you are not shown it"

_MARK = "orchestrator"
_NOTE, _PRIVATE = "note", "private"
_CANCELLED = "The request above was cancelled. Don't act on it unless it is made again."


class ConversationJoined(Fact):
    """The run's turn in its conversation has come."""

    type = "conversation:joined"
    earlier: int = 0
    """How many entries come before the run."""
    summary: tuple[str, int, int] | None = None
    """The run and the event of the newest summary of those entries, and how many it covers."""
    agent: str | None = None
    """The agent at which the last run ended, if this one is to start there."""
    guest: dict[str, Any] | None = None
    """That agent as it is stored, if the team doesn't list it."""
    unreported: tuple[Message, ...] = ()
    """The tool calls of a last run that was cut short, and a note on them. They are an entry."""

    def describe(self) -> str:
        return f"after {self.earlier:,} message{'s' * (self.earlier != 1)}"


class HistorySummarised(StepFact):
    type = "context:summarised"
    key: str
    """That of the model call."""
    summary: str
    turns: int
    """How many turns it has added to the summary before it."""
    covers: int | None = None
    """How many entries it stands for. A summary of one agent's own work has none."""
    kept: tuple[Message, ...] = ()
    """The system messages with which those entries began, which stay in force."""

    def describe(self) -> str:
        return f"{self.who} summarised {self.turns:,} earlier turns: {self.summary}"


class History(Protocol):
    """The entries that came before a run."""

    def __len__(self) -> int: ...

    def since(self, first: int) -> Sequence[Entry]: ...

    def summary(self) -> HistorySummarised | None:
        """The newest summary that an earlier run has made."""


def entries_in(event: Event, run_id: str, team: str) -> list[Entry]:
    """The entries that an event holds. Any fact that has no messages is taken for an output."""
    return [
        tuple(
            said.model_copy(
                update={
                    "id": f"{run_id}/{said.id or f'm{event.id}'}",
                    "time": said.time or event.time,
                }
            )
            for said in entry
        )
        for entry in grouped(_said_in(event, team))
    ]


def _said_in(event: Event, team: str) -> Sequence[Message]:
    match fact := event.data:
        case RunStarted():
            return messages_in(event)
        case MessageReceived():
            return [*(_marked(call, _PRIVATE) for call in fact.own_calls), *messages_in(event)]
        case ConversationJoined():
            return fact.unreported
        case RunCancelled():
            return [note(_CANCELLED)]
        case RequestOpened(question=question):
            return [Message(team, question.prompt)]
        case RequestAnswered():
            status: Any = "complete" if fact.by else "defaulted"
            return [Message(USER, fact.text() or fact.decision, status=status)]
    return [Message(getattr(fact, "agent", team), fact.text())]


def grouped(messages: Iterable[Message]) -> list[Entry]:
    entries: list[Entry] = []
    calls: list[Message] = []
    for message in messages:
        if message.is_call:
            calls.append(message)
        else:
            entries.append((*calls, message))
            calls = []
    return [*entries, tuple(calls)] if calls else entries


def note(text: str) -> Message:
    """A message of ours, for models only."""
    return _marked(Message(USER, f"({text})"), _NOTE)


def is_note(message: Message) -> bool:
    return message.metadata.get(_MARK) == _NOTE


def is_private(message: Message) -> bool:
    """Whether it is a tool call or a result that only its author's model is shown."""
    return message.metadata.get(_MARK) == _PRIVATE


def is_public(message: Message) -> bool:
    return not (message.metadata and (is_note(message) or is_private(message)))


def _marked(message: Message, mark: str) -> Message:
    return message.model_copy(update={"metadata": {**message.metadata, _MARK: mark}})
