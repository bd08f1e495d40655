"""What the engine lends to the code inside a step, and the signals that cut a step short."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

from pydantic import BaseModel

from orchestrator.core.commands import Work
from orchestrator.core.events import Fact, Failure, StepFact, ToolCalled
from orchestrator.core.exchange import ModelReply, ModelRequest, Unavailable
from orchestrator.core.log import Log
from orchestrator.core.model import Model, RateLimit, Usage
from orchestrator.core.requests import Deadline, Question, RequestAnswered
from orchestrator.core.result import TeamResult
from orchestrator.core.side_changes import SideChanges
from orchestrator.core.state_view import StateView

T = TypeVar("T")

CallKind = Literal["model", "tool", "ask", "report", "recall", "request"]

GIVEN = "given"
"""The `form` of a result that a person gave for a call in doubt."""

in_step: ContextVar[bool] = ContextVar("in_step", default=False)


class Interruption(BaseException):
    """Ends a claim early. Not an Exception, so that users' `except` clauses let it pass."""


class ClaimLost(Interruption):
    """The step is no longer ours to write to."""


class Park(Interruption):
    """Put the step aside, with its journal, without spending an attempt.

    It waits for `delay` seconds, or else until the run is resumed. A `cause` pauses the run.
    """

    def __init__(self, *, delay: float | None = None, cause: Failure | None = None) -> None:
        self.delay = delay
        self.cause = cause


class Outage(Park):
    """Park until the provider may be back; or pause the run, if it has been down too long."""

    def __init__(self, unavailable: Unavailable) -> None:
        super().__init__(delay=unavailable.retry_after)
        self.message = str(unavailable)


class ServerOutage(Outage):
    """An outage of an MCP server, and not of a model's provider."""


class TurnedAway(Park):
    """The call at work was refused and did nothing, so it is not in doubt, even with `once`."""


class CodeMissing(Interruption):
    """This worker lacks a function that the step needs. Another may have it."""


@dataclass(frozen=True)
class Outcome:
    """What a call gave."""

    value: Any
    """JSON data, or the StepError of a call that failed and still used tokens."""
    usage: Usage = field(default_factory=Usage)
    attempt: int = 0
    """The attempt in which it was made; the journal sets it."""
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
    """The same for calls that would do the same thing."""
    is_same: Callable[[str], bool] = lambda request: False
    """Whether a stored request would, for calls whose effect was not noted."""
    by_model: bool = False
    was_asked_about: bool = False
    may_repeat: bool = False
    """A person has approved it, knowing that the same call has been made."""
    reconcile: Callable[[], Outcome | None] = lambda: None
    deadline: Deadline | None = None
    result_schema: dict[str, Any] | None = None
    misfit: Callable[[Any], str | None] = lambda result: None
    """Why a result that a person gave is not of the tool's return type, if it isn't."""


@dataclass(frozen=True)
class Charge:
    """What a model call takes before it starts."""

    model: Model
    tokens: int
    """An estimate, which the outcome corrects."""

    @property
    def rate_limits(self) -> list[RateLimit]:
        return self.model.rate_limits(self.tokens)


@dataclass(frozen=True)
class StepRecord:
    """What a report may know of a step."""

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
    text: str
    embedder: str | None = None
    vector: list[float] | None = None


class Models(Protocol):
    def start_call(self, request: ModelRequest) -> Future[tuple[ModelReply, Usage]]: ...

    def has_price(self, model: Model) -> bool: ...

    def start_embedding(self, model: Model, text: str) -> Future[tuple[list[float], Usage]]: ...


class Journal(Protocol):
    """A place in a step's journal. Calls made from it are numbered in order."""

    @property
    def key(self) -> str: ...

    @property
    def has_outcome(self) -> bool: ...

    @property
    def has_succeeded(self) -> bool: ...

    def next(self) -> "Journal":
        """Reserve the place of the next call."""

    def named(self, name: str) -> "Journal":
        """A place outside the numbering, for a call that an amendment may add or remove."""

    def named_with_same_key(self, name: str) -> "Journal":
        """As `named`, but with this place's own key."""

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
    ) -> Outcome:
        """Give the outcome stored at this place; else store an intent, call, and store that.

        A failure is stored too, and raised as a StepError both times. With `once`, a call whose
        outcome is unknown is not made again: the step waits for a person. `state` is the call's own
        view. Its changes and `side`'s are stored with the outcome, and applied to the caller's.
        """

    def ask(
        self, question: Question, deadline: Deadline | None, about: Any = None
    ) -> RequestAnswered:
        """A person's reply, which holds only for `about`. Until then, the step is put aside."""

    def would_repeat(self, name: str, once: Once) -> bool:
        """Whether another call may have had this one's effect, in the same task or conversation."""

    def lose(self, charge: Charge, agent: str) -> None:
        """Enter in the ledger a try of this call that was sent and got no answer."""

    def accept_failure(self) -> None:
        """The failure here has served as the call's result, so no retry is to make it again."""

    def report(self, agent: str, usage: Usage) -> None:
        """Count the tokens that the policy running at this place says it used."""


class Step(Protocol):
    """One claim of one step."""

    run_id: str
    nonce: str
    """Tells the run from any other that has had its id."""
    attempt: int
    parent: str | None
    is_dry: bool
    """Whether the run is a dry one, which leaves no file or memory behind."""
    log: Log
    """Its team's events, up to when the step was made."""
    state: StateView
    journal: Journal
    models: Models

    @property
    def in_outage(self) -> bool:
        """It was parked because a provider was down, and no call has got through since."""

    def note(self, kind: type[StepFact], **fields: Any) -> None:
        """Add an event about this step to the log."""

    def latest(self, matches: Callable[[Fact], bool]) -> Fact | None:
        """The newest such fact in the whole run as it is now, in any scope."""

    def at_run_end(self, callback: Callable[[], None]) -> None:
        """Have `callback` called once in this process, when the run has ended or been deleted."""

    def time_left(self) -> float:
        """The seconds until this claim times out; 0 once it has ended."""

    def listener(self, agent: str) -> Callable[[str], None] | None:
        """Where a reply's text goes as it comes, if anyone in this process listens."""

    def pay(self, charge: Charge | None) -> None:
        """Check the budget and rate limits for one more try of a call; None for a policy's."""

    def question(self, request_id: str) -> Question:
        """What one of the run's requests asked."""

    def hold_to(self, interruption: Interruption) -> None:
        """End the claim with this, even if the function that it was raised in swallows it."""

    def should_stop(self) -> bool: ...

    def resolve(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The real function behind a stored reference."""

    def wait(self, future: Future[T]) -> T:
        """The future's result. If the step is interrupted first, cancel it and raise."""

    def keep(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        """Let this process resolve functions that the run has met on its way."""

    def report(self, child: int | None = None) -> TeamResult:
        """What has been done so far: by its own team, or by a team nested in it."""

    def tokens(self) -> int:
        """What this step has used, in and out, over all its attempts."""

    def past_calls(self, called: Sequence[ToolCalled]) -> list[PastCall]:
        """The arguments and results of other steps' tool calls."""

    def memories(self, scope: str, limit: int) -> list[Memory]:
        """What other runs have kept, newest first."""

    def remember(self, scope: str, memory: Memory) -> None: ...
