"""What a kind of team must declare. Each folder in `teams/` does so in its `kind.py`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from orchestrator.core.commands import Command
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import Problem
from orchestrator.core.events import Event, Fact
from orchestrator.core.log import Log
from orchestrator.core.requests import Question
from orchestrator.core.result import NestedResult
from orchestrator.core.step import Step, StepRecord

TeamT = TypeVar("TeamT", bound=Team)
StateT = TypeVar("StateT", bound=BaseModel)

InputPurpose = Literal["question", "review", "confirmation"]
"""Why a person is asked for input: to answer, to judge a draft, or to sign one off."""


@dataclass(frozen=True)
class Record:
    """What is stored of one team's work, from which its report is made."""

    log: Log
    steps: Sequence[StepRecord]
    nested: Sequence[NestedResult]


@dataclass(frozen=True)
class ProgressMeter(Generic[TeamT]):
    """How a list of runs measures a run's progress, such as "task 2 of 5" or "round 7"."""

    unit: str
    event: type[Fact]
    """The event that marks one unit."""
    number: Callable[[Any], int] | None = None
    """Reads the progress from the latest such event. Without this, the events are counted."""
    total: Callable[[TeamT], int | None] = lambda team: None


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[TeamT, StateT]):
    """All that the engine and the views know about one kind of team, such as crews or chats."""

    definition: type[TeamT]
    """The class that users declare. Its `kind` is the name that files and storage use."""
    state: type[StateT]
    """The flow's state, which is small and points into the log. Its defaults are the start."""
    decide: Callable[[TeamT, StateT, Event], tuple[StateT, list[Command]]]
    """The flow, which answers each event with the next state and with commands for the engine.

    It is pure: it uses no I/O, user code, clock or global randomness. The state that it is given
    is its own copy, to change and return.
    """
    perform: Callable[[TeamT, Any, Step], Fact | list[Fact]]
    """Does the `Work` of one step. The facts that it returns are the step's checkpoint."""
    report: Callable[[TeamT, Record], dict[str, Any]]
    """Gives the fields of `Result` that belong to this kind, `output` among them."""
    progress: ProgressMeter[TeamT]

    outputs_its_items: bool = False
    """Whether its output is the list of its children's, which is read from them when needed."""

    turns_needed: Callable[[TeamT, Any], int | None] = lambda team, work: None
    """Says how many of the latest turns a step reads, if not all. Its log may then be abridged."""

    # Starting a run
    needs_task: Callable[[TeamT], bool] = lambda team: False
    """Says whether a run of this team can't start without a task."""
    with_tasks: Callable[[TeamT, Sequence[Any]], TeamT] | None = None
    """Gives the team with a run's `tasks=` in place of its own. Without this, they are refused."""
    converses: bool = False
    """Whether its runs can form a conversation."""
    keeps_speaker: bool = False
    """Whether each of those runs starts with the agent at which the last one ended."""
    output_at: Callable[[Log], int | None] = lambda log: None
    """Finds the event whose `text()` is such a run's reply, if that is none of its messages."""

    # Changing a run that is under way
    check_amendment: Callable[[TeamT, TeamT, StateT], Iterable[Problem]] = lambda *_: ()
    """Says why a run in this state can't go from the first definition to the second."""
    amended_limits: Callable[[TeamT], tuple[int, float]] | None = None
    """For a kind whose step lasts as long as its run: that step's retries and timeout.

    Such a step takes an amendment when it is next claimed. Other steps keep their definition.
    """
    is_closing: Callable[[TeamT, StateT], bool] = lambda team, state: False
    """Says whether a message sent now would come too late."""
    current: Callable[[TeamT, StateT], TeamT] = lambda team, state: team
    """Gives the definition with the changes that the run itself has made to it."""

    # Showing a run
    transcript_events: Sequence[type[Fact]] = ()
    """The kind's own events that the console's transcript shows."""
    quiet_events: Sequence[type[Fact]] = ()
    """The kind's own events that the command line's progress leaves out."""
    purpose_of: Callable[[Question, Fact | None], InputPurpose] = lambda question, about: "question"
    """Says what a request for input is for, given the fact that it is about."""
    when_exhausted: Callable[[TeamT, StateT, Question], str | None] = lambda *_: None
    """Says what becomes of a draft that is sent back, if this review is the last one allowed."""
