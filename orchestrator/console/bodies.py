"""What the API takes and gives. No field names code, a model or an endpoint."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from orchestrator.client.run import Run
from orchestrator.client.tenants import MOST_RUNNING
from orchestrator.console.uploads import decoded
from orchestrator.core.calls import Call
from orchestrator.core.children import DEFAULT_CONCURRENCY, MAX_CONCURRENCY
from orchestrator.core.conversations import IfBusy
from orchestrator.core.definitions.budget import Budget
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError
from orchestrator.core.files import MOST_AT_ONCE, File
from orchestrator.core.messages import USER, Message, Role
from orchestrator.core.operations import RunSummary
from orchestrator.core.queues import Priority
from orchestrator.core.requests import Decision
from orchestrator.core.result import Status
from orchestrator.core.tenants import Period, TenantInfo

Amount = Annotated[int, Field(ge=0, le=2**53)]
Places = Annotated[int, Field(ge=0, le=MOST_RUNNING)]
EventId = Annotated[int, Field(ge=1, lt=2**31)]
# `submit` checks each item, and says better than a union's errors what is wrong with one.
Item = Annotated[Any, WithJsonSchema({"anyOf": [{"type": "object"}, {"type": "string"}]})]
Concurrency = Annotated[int, Field(ge=1, le=MAX_CONCURRENCY, strict=True)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Limits(Body):
    usd: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    tokens: Amount | None = None
    model_calls: Amount | None = None

    def budget(self) -> Budget:
        return Budget(**self.model_dump())


ANY_CASE = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


class Upload(Body):
    data: str = Field(description="The bytes, in base64.")
    media_type: str | None = Field(default=None, description="Default: by its name or content.")
    name: str = ""

    def file(self) -> File:
        return decoded(self.data, self.media_type, self.name)


Uploads = Annotated[list[Upload], Field(max_length=MOST_AT_ONCE)]


class Said(Body):
    content: str
    files: Uploads | None = None
    source: str = USER
    role: Annotated[Role, ANY_CASE] | None = Field(default=None, description="Default: `user`.")

    def message(self) -> Message:
        files = tuple(upload.file().ref for upload in self.files or ())
        return Message(self.source, self.content, role=self.role or "user", files=files)


class Sending(Said):
    to: str | None = Field(default=None, description="A running nested chat.")


class Submission(Body):
    team: str = Field(description="The name of a team that a worker has registered.")
    task: str | None = None
    inputs: dict[str, Any] | None = None
    files: Uploads | None = None
    run_id: str | None = Field(
        default=None, description="The same id, task and inputs give the same run."
    )
    state: dict[str, Any] | None = None
    budget: Limits | None = None
    labels: dict[str, str] | None = None
    tenant: str | None = Field(default=None, description="The customer whose run it is.")
    conversation: str | None = Field(
        default=None, description="The run follows the others that have this id."
    )
    if_busy: Annotated[IfBusy, ANY_CASE] | None = None
    priority: Annotated[Priority, ANY_CASE] | None = None
    queue: str | None = None
    start_at: str | float | None = Field(
        default=None, description="A time with its zone; or a delay, as seconds or like 2h."
    )
    messages: list[Said] | None = None
    sender: str | None = None
    agent: str | None = None
    each: list[Item] | None = Field(
        default=None, description="Makes a batch. An item is a child's inputs, or its task."
    )
    concurrency: Concurrency | None = Field(
        default=None,
        description=f"The most items at work at once. Default: {DEFAULT_CONCURRENCY}.",
    )


class CallPage(BaseModel):
    calls: list[Call]
    next: int | None


class ConversationInfo(BaseModel):
    messages: list[Message]
    runs: list[str]


class Resuming(Body):
    budget: Limits | None = None


class Forking(Body):
    at: EventId | None = Field(default=None, description="An event's id. Default: the last.")
    run_id: str | None = None
    repeat_effects: bool = False


class Signalling(Body):
    name: str
    data: Any = Field(default=None, description="What the run's `ctx.receive` gives.")
    id: str | None = Field(default=None, description="The same id again changes nothing.")


class Replying(Body):
    decision: Annotated[Decision, ANY_CASE]
    value: Any = Field(
        default=None, description="The answer, the reason to reject, or a call's result."
    )
    arguments: dict[str, Any] | None = Field(
        default=None, description="With `approve`: these replace all those of the tool's call."
    )
    note: str = Field(default="", description="Recorded with an approval, or a call in doubt.")
    by: str = "api"

    def give(self, run: Run, request_id: str) -> bool:
        decision, value, note, by = self.decision, self.value, self.note, self.by
        if decision in ("answer", "result") and "value" not in self.model_fields_set:
            what = "answer" if decision == "answer" else "call's result"
            raise UsageError(f"give the {what} as `value`.")
        if self.arguments is not None and decision != "approve":
            raise UsageError(f"{decision} takes no arguments. Leave them out, or approve.")
        if decision == "result":
            return run.resolve(request_id, result=value, note=note, by=by)
        if decision in ("answer", "reject"):
            if note:
                raise UsageError(f"{decision} takes no note. Give its text as `value`.")
            return (run.answer if decision == "answer" else run.reject)(request_id, value, by=by)
        if value is not None:
            raise UsageError(f"{decision} takes no value. Leave it out, or give a `note`.")
        if decision == "approve":
            return run.approve(request_id, arguments=self.arguments, note=note, by=by)
        retry = decision == "retry"
        return run.resolve(request_id, retry=retry, fail=not retry, note=note, by=by)


class Limiting(Body):
    """A field that is left out stays as it is, and null removes that limit."""

    max_running: Annotated[Places, Field(strict=True)] | None = None
    budget: Limits | None = Field(default=None, description="It replaces the whole budget.")
    per: Annotated[Period, ANY_CASE] | None = Field(
        default=None, description="The budget's period, in UTC. Null stands for all time."
    )

    def given(self) -> dict[str, Any]:
        values = dict(self) | {"budget": self.budget.budget() if self.budget else None}
        return {name: values[name] for name in self.model_fields_set}


class Erasing(Body):
    dry_run: bool = Field(default=False, description="Only count, and name the unsettled calls.")


class Forgetting(Body):
    scope: str
    tenant: str | None = Field(default=None, description="Default: the runs with no tenant.")


class Forgotten(BaseModel):
    memories: int


class TenantPage(BaseModel):
    tenants: list[TenantInfo]
    next: str | None = Field(description="The `after` of the next page, if there is one.")


class Health(BaseModel):
    status: str = "ok"


class Receipt(BaseModel):
    run_id: str
    status: Status


class ReplyReceipt(Receipt):
    changed: bool = Field(description="False if the same reply had been given already.")


class SignalReceipt(Receipt):
    changed: bool = Field(description="False if the run has had a signal with this id.")


class RunPage(BaseModel):
    runs: list[RunSummary]
    next: str | None = Field(description="The `after` of the next page, if there is one.")


class ChildSummary(RunSummary, frozen=True):
    item: int = Field(description="Its index among the items of its call or batch, from 0.")


class ChildPage(BaseModel):
    runs: list[ChildSummary]
    next: str | None = Field(description="The `after` of the next page, if there is one.")


class InputInfo(BaseModel):
    type: str = Field(description="Its annotation in Python, if it has one.")
    required: bool
    json_schema: dict[str, Any]


class TeamInfo(BaseModel):
    name: str
    kind: str
    description: str
    agents: list[str]
    tasks: list[str]
    inputs: list[str]
    input_types: dict[str, InputInfo] = Field(
        description="What each input takes. A placeholder has no type."
    )

    @classmethod
    def of(cls, team: Team) -> Self:
        declared = team.declared_inputs()
        return cls(
            name=team.name,
            kind=team.kind,
            description=team.description,
            agents=[agent.name for agent in team.members],
            tasks=[task.name for task in getattr(team, "tasks", ())],
            inputs=list(declared),
            input_types={name: InputInfo(**dict(each)) for name, each in declared.items()},
        )
