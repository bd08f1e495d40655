"""What the engine provides to the code inside a step, and the signals that end a step early."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel

from orchestrator.core.children import FanOut
from orchestrator.core.commands import Work
from orchestrator.core.conversations import History
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.definitions.model import Model, RateLimit, Usage
from orchestrator.core.errors import StepError
from orchestrator.core.events import Fact, Failure, StepFact, ToolCalled
from orchestrator.core.exchange import ModelReply, ModelRequest, ToolSpec, Unavailable
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import File
from orchestrator.core.log import Log
from orchestrator.core.requests import Question, RequestAnswered
from orchestrator.core.result import TeamResult
from orchestrator.core.sent_prompts import Line
from orchestrator.core.side_changes import SideChanges
from orchestrator.core.state_view import StateView

T = TypeVar("T")

CallKind = Literal[
    "model", "tool", "ask", "report", "recall", "request", "sleep", "signal", "children"
]

GIVEN = "given"
"""The `form` of a result that a person gave for a call in doubt."""


class Interruption(BaseException):
    """A signal that ends a step early. It is no Exception, so users' `except` lets it pass."""


class ClaimLost(Interruption):
    """This worker no longer owns the step, and may not write to it."""


class Park(Interruption):
    """Suspend the step and keep its journal, without spending an attempt.

    The step runs again after `delay` seconds, or else when the run is resumed. A `cause` pauses the
    run. `why` says what a delay is for, in words that can follow "waiting on".
    """

    def __init__(
        self, *, delay: float | None = None, why: str | None = None, cause: Failure | None = None
    ) -> None:
        self.delay, self.why = delay, why
        self.cause = cause


class Outage(Park):
    """Park the step until the provider may be back, or pause the run if it is down too long."""

    def __init__(self, unavailable: Unavailable) -> None:
        super().__init__(delay=unavailable.retry_after)
        self.message = str(unavailable)


class ServerOutage(Outage):
    """An outage of an MCP server, and not of a model's provider."""


class CallRefused(Park):
    """The running call was refused and did nothing, so it is not in doubt, even with `once`."""


class DepsFailed(Interruption):
    """The team's `deps` function raised. That fails the attempt, not the call that came next."""

    def __init__(self, error: StepError) -> None:
        self.error = error


class CannotWait(Interruption):
    """The step is a callback, which may run after its run has ended, and has come to a wait."""

    def __init__(self, what: str) -> None:
        self.what = what


class CodeMissing(Interruption):
    """This worker lacks a function that the step needs. Another may have it."""


@dataclass(frozen=True)
class PlannedCall:
    """What a call is, by which it is found in the journal."""

    kind: CallKind
    name: str
    request: Any
    caller: str = ""
    """The file and line that made it, for errors."""
    variant: str | None = None
    """This tells apart calls that are otherwise the same, such as those of two partials."""

    @classmethod
    def by_user(
        cls, kind: CallKind, name: str, request: Any, variant: str | None = None
    ) -> "PlannedCall":
        frame = inspect.currentframe()
        while frame and str(frame.f_globals.get("__name__")).startswith("orchestrator."):
            frame = frame.f_back
        caller = f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""
        return cls(kind, name, request, caller, variant)


MODEL_CALL = PlannedCall("model", "", None)
"""The prompt is not stored: it is rebuilt, and its wording may change in a release."""


@dataclass(frozen=True)
class Outcome:
    """The result of a call, as the journal stores it."""

    value: Any
    """JSON data, or the StepError of a call that failed and still used tokens."""
    usage: Usage = field(default_factory=Usage)
    attempt: int = 0
    """The attempt in which the call was made. The journal sets it."""
    handoff: dict[str, Any] | None = None
    """The stored agent that a tool returned."""
    served_by: str | None = None
    """The fallback that answered for a model."""
    form: str | None = None
    """How to restore a tool's result from `value`, if it was not just JSON data."""


@dataclass(frozen=True)
class Once:
    """How a call that must not be made twice is settled if its outcome is unknown."""

    effect: str
    """A digest that is equal for calls which would do the same thing."""
    is_same: Callable[[str], bool] = lambda request: False
    """Whether a stored request would do the same thing. It is for calls stored with no `effect`."""
    by_model: bool = False
    was_asked_about: bool = False
    may_repeat: bool = False
    """Whether a person has approved the call, knowing that the same one has been made."""
    reconcile: Callable[[], Outcome | None] = lambda: None
    deadline: Deadline | None = None
    result_schema: dict[str, Any] | None = None
    misfit: Callable[[Any], str | None] = lambda result: None
    """Why a result that a person gave is not of the tool's return type, if it isn't."""


@dataclass(frozen=True)
class Charge:
    """What a model call reserves from the budget and the rate limits before it starts."""

    model: Model
    tokens: int
    """An estimate, which the outcome corrects."""

    @property
    def rate_limits(self) -> list[RateLimit]:
        return self.model.rate_limits(self.tokens)


@dataclass(frozen=True)
class StepRecord:
    """What a team's report is told about one step."""

    number: int
    scope: int
    work: Work
    attempt: int
    started: bool
    usage: Usage


@dataclass(frozen=True)
class PastCall:
    tool: str
    arguments: str
    result: str


class Memory(BaseModel, frozen=True):
    """A text that a team keeps from one run for later ones, with its embedding if it has one."""

    text: str
    embedder: str | None = None
    vector: list[float] | None = None
    scope_parts: list[str] | None = None
    """The form of its scope and the inputs that filled it, if others could give the same text."""


class Models(Protocol):
    def start_call(self, request: ModelRequest) -> Future[tuple[ModelReply, Usage]]: ...

    def has_price(self, model: Model) -> bool: ...

    def admit_foreign(self, model: Model) -> None:
        """Raise if another framework's agent may not call this model with a client of its own."""

    def listed_window(self, model: Model) -> int | None:
        """How many tokens the model takes, if it is a well-known one."""

    def start_embedding(self, model: Model, text: str) -> Future[tuple[list[float], Usage]]: ...


class Journal(Protocol):
    """A place in a step's journal. Each call that is made from it gets a place inside it."""

    @property
    def key(self) -> str: ...

    @property
    def has_outcome(self) -> bool: ...

    @property
    def has_succeeded(self) -> bool: ...

    @property
    def is_open(self) -> bool:
        """Whether an earlier claim has started a call or a wait here that has not ended."""

    @property
    def made_with(self) -> Any:
        """The request of the call whose outcome this place has given. A person may have set it."""

    def function(self, *, is_users: bool = False) -> AbstractContextManager[None]:
        """Run a function at this place. Its end cancels the calls that it has left open.

        A user's function that returns must have come to all the calls that it made before.
        """

    def watched(self, awaitable: Awaitable[Any]) -> Awaitable[Any]:
        """Wrap the function's coroutine, so that its tasks are known and its calls keep order."""

    def call(self, plan: PlannedCall, body: Callable[["Journal"], Any]) -> Any:
        """Find the call's place, and run `body` there. In a coroutine, this gives a future."""

    def call_all(
        self, planned: Sequence[tuple[PlannedCall, Callable[["Journal"], Any]]]
    ) -> list[Any]:
        """Make several calls at the same time, and return their results in the order given."""

    def stop(self, reason: Interruption) -> Any:
        """Stand in for a call that can't be made. The step ends once no other is at work."""

    def unreached(self, tool: str) -> Sequence["Journal"]:
        """The places of this tool's stored calls that the function has yet to come to."""

    def sleep(self, until: float | datetime) -> Any:
        """Wait for so many seconds, or until a time. Like `call`, this may give a future."""

    def receive(self, name: str, timeout: float | None) -> Any: ...

    def children(self, plan: PlannedCall, fan_out: FanOut) -> Any:
        """Run children, and wait until all have ended. Like `call`, this may give a future."""

    def patched(self, name: str) -> bool: ...

    def named(self, name: str) -> "Journal":
        """A place outside the numbering, for a call that an amendment may add or remove."""

    def named_with_same_key(self, name: str) -> "Journal":
        """Like `named`, but the new place keeps this one's idempotency key."""

    def outcome(
        self,
        kind: CallKind,
        name: str,
        request: Any,
        make: Callable[[], Outcome],
        *,
        agent: str = "",
        once: Once | None = None,
        charge: Charge | None = None,
        state: StateView | None = None,
        side: SideChanges | None = None,
        shares_commit: bool = False,
    ) -> Outcome:
        """Return the outcome stored at this place. If there is none, call `make` and store that.

        An intent is stored before the call. A failure is stored too, and is raised as a StepError
        both the first time and on replay. With `once`, a call whose outcome is unknown is not made
        again: the step waits for a person. `state` is the call's own view. Its changes and those in
        `side` are stored with the outcome, and applied to the caller's view.

        With `shares_commit`, the outcome may be left to the commit of the next intent. The caller
        must then `commit` before a user's code sees it.
        """

    def commit(self) -> None: ...

    def ask(
        self, question: Question, deadline: Deadline | None, about: Any = None
    ) -> RequestAnswered:
        """Get a person's reply, which is valid only for `about`. This blocks until then."""

    def would_repeat(self, name: str, once: Once) -> bool:
        """Whether another call in the same task or chat may have had this call's effect."""

    def count_lost_try(self, charge: Charge, agent: str) -> None:
        """Record in the ledger a try of this call that was sent and got no answer."""

    def accept_failure(self) -> None:
        """Keep the failure stored here as the call's result, so that no retry makes it again."""

    def report(self, agent: str, usage: Usage) -> None:
        """Count the tokens that the policy running at this place says it used."""


class Replay(Protocol):
    """What a step's code needs to know when its run is played against a recording."""

    has_live_models: bool
    deps: Any

    def served_tools(self, run_id: str, agent: str) -> list[ToolSpec]:
        """The tools that the agent had, in place of a list from its MCP servers."""


class Owner(NamedTuple):
    """What a run is a part of: its root's conversation, or else its tree."""

    key: str
    is_conversation: bool


class Step(Protocol):
    """A running step, as the code inside it sees it. The engine implements it."""

    run_id: str
    nonce: str
    """A value that tells this run from any other that has had the same id."""
    tenant: str | None
    conversation: str | None
    """The id of the run's conversation."""
    number: int
    attempt: int
    parent: str | None
    is_dry: bool
    """Whether the run is a dry one, which leaves no file or memory behind."""
    log: Log
    """The events of the step's team, up to when the step was created."""
    started_at: datetime
    replay: Replay | None
    history: History
    state: StateView
    journal: Journal
    models: Models

    @property
    def in_outage(self) -> bool:
        """Whether the step was parked for an outage, and no call has got through since."""

    @property
    def labels(self) -> Mapping[str, str]:
        """The run's labels, which are read from the database when they are first needed."""

    def has_stored(self, digest: str) -> bool:
        """Whether this process knows a finished call of the run to hold this digest's text."""

    def note_stored(self, digest: str) -> None: ...

    def place_of_outcome(self, line: Line) -> str | None:
        """The place of one of this step's calls whose outcome is that line of a prompt."""

    def deps_at(self, site: Any) -> Any:
        """The team's deps. The first `CallSite` to ask makes them, so it must be off the loop."""

    def note(self, kind: type[StepFact], **fields: Any) -> None:
        """Add an event about this step to the log."""

    def latest(self, matches: Callable[[Fact], bool]) -> Fact | None:
        """The newest matching fact in the whole run as it is now, in any scope."""

    def last_of_earlier_runs(self, kinds: Sequence[type[Fact]]) -> list[Fact]:
        """The newest facts of these kinds in the conversation's earlier runs, newest first."""

    @property
    def owner(self) -> Owner: ...

    def at_tree_end(self, callback: Callable[[], None]) -> None:
        """Have `callback` called once in this process, when the root has ended or been deleted."""

    def time_left(self) -> float:
        """The seconds until the step times out, or 0 once it has ended here."""

    def live_reply(self, place: Journal) -> AbstractContextManager[Callable[[str], None] | None]:
        """Gives the `on_text` of the model call at this place, or None if it need not stream."""

    def pay(self, charge: Charge | None) -> None:
        """Check the budget and rate limits for one more try of a call. A policy has no charge."""

    def question(self, request_id: str) -> Question:
        """What one of the run's requests asked."""

    def file(self, ref: FileRef) -> File:
        """One of the tenant's files. Its bytes are read when they are asked for."""

    def keep_files(self, refs: Sequence[FileRef]) -> tuple[FileRef, ...]:
        """Store these files for the run, before anything that refers to them. Gives them bare."""

    def should_stop(self) -> bool: ...

    def resolve(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The real function behind a stored reference."""

    def wait(self, future: Future[T]) -> T:
        """The future's result. If the step is interrupted first, cancel it and raise."""

    def keep(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        """Let this process resolve functions that the run met later, as in a returned agent."""

    def report(self, child: int | None = None) -> TeamResult:
        """The result so far of the step's own team, or of a team nested in it."""

    def tokens(self) -> int:
        """The input and output tokens that this step has used, over all its attempts."""

    def past_calls(self, called: Sequence[ToolCalled]) -> list[PastCall]:
        """The arguments and results of other steps' tool calls."""

    def memories(self, scope: str, limit: int) -> list[Memory]:
        """The memories that other runs have stored, newest first."""

    def remember(self, scope: str, memory: Memory) -> None: ...
