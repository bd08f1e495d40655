"""What a kind of team gives the engine."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from orchestrator.core.commands import Command
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import Problem
from orchestrator.core.events import Event, Fact
from orchestrator.core.log import Log
from orchestrator.core.result import NestedResult
from orchestrator.core.step import Step, StepRecord

TeamT = TypeVar("TeamT", bound=Team)
StateT = TypeVar("StateT", bound=BaseModel)


@dataclass(frozen=True)
class Record:
    """What is stored of one team's work."""

    log: Log
    steps: Sequence[StepRecord]
    nested: Sequence[NestedResult]


@dataclass(frozen=True)
class Kind(Generic[TeamT, StateT]):
    """All that the engine knows about chats, crews or any other kind of team."""

    state: type[StateT]
    """A small value that points into the log. With no arguments, the state before any event."""
    decide: Callable[[TeamT, StateT, Event], tuple[StateT, list[Command]]]
    """The flow. It is pure: no I/O, user code, clock or global randomness.
    The state that it is given is its own copy, to change and return."""
    perform: Callable[[TeamT, Any, Step], Fact | list[Fact]]
    """Does a step's `Work`. What it returns is the step's checkpoint."""
    report: Callable[[TeamT, Record], dict[str, Any]]
    """The fields of `Result` that belong to this kind."""
    check_amendment: Callable[[TeamT, TeamT, StateT], Iterable[Problem]] = lambda *_: ()
    """Why a run in this state can't go from the first definition to the second."""
    is_closing: Callable[[TeamT, StateT], bool] = lambda team, state: False
    """Whether a message sent now would come too late."""
    current: Callable[[TeamT, StateT], TeamT] = lambda team, state: team
    """The definition, with whatever of it the run itself has changed."""
