"""A recording is a run's export: all that it takes to play the run and its descendants again.

Users keep recordings as tests, so every later release must read this format. Times are seconds
since 1970.
"""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from orchestrator.core import jsontext
from orchestrator.core.conversations import HistorySummarised
from orchestrator.core.definitions.model import Usage
from orchestrator.core.events import Event, Failure, RunStarted, decode_payload
from orchestrator.core.file_refs import FileRef
from orchestrator.core.messages import Message
from orchestrator.core.requests import Question, RequestAnswered

FORMAT = 1


def _with_its_fact(event: Any) -> Any:
    if not isinstance(event, dict) or not isinstance(event.get("type"), str):
        return event
    return event | {"data": decode_payload(event["type"], jsontext.encode(event.get("data")))}


TypedEvent = Annotated[Event, BeforeValidator(_with_its_fact)]


class Reached(BaseModel, frozen=True):
    """A call or a wait that a function came to."""

    kind: str
    name: str
    about: float | str | None
    """The seconds of a sleep or of a signal's timeout, or else a digest of what it was given."""


class RecordedStep(BaseModel):
    number: int
    type: str
    agent: str
    task: str | None
    scope: int
    began: float | None
    ended: float | None
    """When it was done, if it was."""
    strands: dict[str, list[Reached]] | None = None
    """What each of its functions and asyncio tasks came to, in order, if that was recorded."""


class RecordedCall(BaseModel):
    step: int
    place: str
    kind: str
    name: str
    agent: str
    arguments: Any = None
    head: int | None = None
    lines: list[tuple[int, int]] = Field(default_factory=list)
    """For a model: its prompt, as one of the recording's `heads` and slices of its `lines`."""
    outcome: dict[str, Any] | None
    """As the journal has it, or None if the call did not finish."""
    usage: Usage
    started: float
    rivals_started: float | None = None
    """When the calls that were open beside it began. They may have ended before it started."""
    finished: float | None
    was_cancelled: bool = False
    is_played: bool = True
    """False for one that a tool, a callback or a crew's memory made, since those aren't run."""


class RecordedRequest(BaseModel):
    question: Question
    answer: RequestAnswered | None
    answered: float | None
    is_played: bool = True


class RecordedConversation(BaseModel):
    id: str
    entries: list[list[Message]]
    summary: HistorySummarised | None


class RecordedRun(BaseModel):
    id: str
    parent: str | None
    is_played: bool = True
    team: str
    status: str
    output: Any
    error: Failure | None
    state: dict[str, Any]
    events: list[TypedEvent] = Field(default_factory=list)
    """The root's are the recording's own `events`."""
    steps: list[RecordedStep]
    calls: list[RecordedCall]
    requests: list[RecordedRequest]
    unplayed_signals: list[int]
    """The events of the signals that tools took."""


class RecordedFile(FileRef, frozen=True):
    data: str
    """In base64."""


class Origin(BaseModel):
    """How the root was submitted, beyond its first event."""

    nonce: str
    tenant: str | None
    labels: dict[str, str]
    model: str | None
    """The name of its team's model."""
    is_dry: bool
    item_of: str | None = None
    """For one item of a `for_each`: its parent, from whose team its own was made."""
    tasks: list[Any] | None = None
    """Those that its caller gave."""
    items: list[Any] | None = None
    """For a batch: the first event of each child."""
    concurrency: int | None = None
    conversation: RecordedConversation | None = None


class Recording(BaseModel):
    format: int
    exported: float
    result: Any
    events: list[TypedEvent]
    ledger: list[Any]
    origin: Origin
    runs: list[RecordedRun] = Field(min_length=1)
    """The root comes first, and a parent before its children."""
    heads: list[dict[str, Any]]
    lines: list[dict[str, Any]]
    files: list[RecordedFile] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_what_it_points_to(self) -> Self:
        for run in self.runs:
            if not (events := self.events_of(run)) or not isinstance(events[0].data, RunStarted):
                raise ValueError(f"the run {run.id} lacks its first event")
            steps = {step.number for step in run.steps}
            for call in run.calls:
                lacks_head = call.head is not None and not 0 <= call.head < len(self.heads)
                lacks_lines = any(stop > len(self.lines) for _, stop in call.lines)
                if lacks_head or lacks_lines or (call.is_played and call.step not in steps):
                    raise ValueError(f"a call of the run {run.id} lacks its step or its prompt")
        return self

    @property
    def is_cut_short(self) -> bool:
        """Whether the run would have gone on by itself, had it not been stopped or exported."""
        return self.runs[0].status not in ("completed", "failed", "waiting")

    def events_of(self, run: RecordedRun) -> list[Event]:
        return run.events if run.parent else self.events

    def messages_of(self, call: RecordedCall) -> list[dict[str, Any]]:
        return [line for start, stop in call.lines for line in self.lines[start:stop]]
