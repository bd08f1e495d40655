"""Where a conversation stands, and the table on which its flow makes one decision."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from orchestrator.core.commands import Cancel, Command, Emit, StartStep, Work
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.definition import seconds
from orchestrator.core.events import Fact, Failure, Held
from orchestrator.teams.chat.base import BaseChat
from orchestrator.teams.chat.events import RoundEnded
from orchestrator.teams.chat.selection.selector import Floor
from orchestrator.teams.chat.termination.condition import ConditionState, Stop


class Doing(BaseModel):
    """The one thing that a conversation is waiting for."""

    what: Literal["turn", "user", "choice", "check", "side", "summary"]
    """`user`: a reply after a handoff. `side`: a nested chat, from its trigger to its summary."""
    name: str | None = None
    """The speaker, or the nested chat."""
    asks_a_person: bool = False
    is_stale: bool = False
    """A choice that something has overtaken."""


class Heard(BaseModel):
    """A message that waits for the user's own conditions to see it."""

    count: int
    fired: dict[str, Stop] = Field(default_factory=dict)
    backstop: Stop | None = None


class Cue(BaseModel):
    """A message that may trigger a nested chat."""

    at: int
    names: list[str]
    """Those that it does trigger, by a keyword or its speaker."""


class Guest(BaseModel):
    at: int
    is_asked: bool = False


class Trouble(BaseModel):
    error: Failure
    step: int | None = None
    child: int | None = None


class ChatState(BaseModel):
    seed: str = ""
    count: int = 0
    rounds: int = 0
    rounds_in_vain: int = 0
    """Those up to its last failure for only handing off. A resume starts a new count."""
    tokens: int = 0
    seconds: float = 0
    """As of the last timer."""
    last_at: int = 0
    sent_at: int = 0
    """The events of the last message, and of the last one that was sent in."""
    handed_on: int = 0
    """How many of the latest turns, in a row, ended in a handoff to another agent."""
    floor: Floor = Field(default_factory=Floor)
    memory: ConditionState = Field(default_factory=dict)
    errored: list[str] = Field(default_factory=list)
    guests: dict[str, Guest] = Field(default_factory=dict)

    doing: Doing | None = None
    paused: bool = False
    held: Held | None = None
    finished: bool = False
    # What is to be done next, in this order
    trouble: Trouble | None = None
    summed_up: bool = False
    stop: Stop | None = None
    unchecked: list[Heard] = Field(default_factory=list)
    cues: list[Cue] = Field(default_factory=list)
    handoff: str | None = None


@dataclass
class FlowContext:
    chat: BaseChat
    state: ChatState
    commands: list[Command] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [agent.name for agent in self.chat.agents]

    @property
    def limits(self) -> tuple[int, float]:
        return self.chat.max_retries, seconds(self.chat.step_timeout)

    def selectable(self) -> list[Agent]:
        return [a for a in self.chat.agents if a.available and a.name not in self.state.errored]

    def emit(self, fact: Fact) -> None:
        self.commands.append(Emit(fact))

    def start(self, work: Work) -> None:
        self.commands.append(StartStep(work, *self.limits))

    def give_up(self, outcome: Literal["failed", "withdrawn"] = "withdrawn") -> None:
        """Drop whatever the conversation is waiting for."""
        doing, self.state.doing, self.state.trouble = self.state.doing, None, None
        if doing is not None:
            self.commands.append(Cancel())
        if doing and doing.what == "turn":
            self.emit(
                RoundEnded(round=self.state.rounds + 1, speaker=doing.name or "", outcome=outcome)
            )
