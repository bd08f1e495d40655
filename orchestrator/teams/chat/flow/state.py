"""The stored state of a chat, and the context in which its flow handles one event."""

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
    """The one thing that a chat is waiting for."""

    what: Literal["turn", "user", "choice", "check", "side", "summary"]
    """The kind of thing that is awaited.

    turn     a participant's reply
    user     the user's reply, after a handoff to "user"
    choice   the choice of the next speaker
    check    the verdict of the user's termination functions
    side     a nested chat, from the test of its triggers to its summary
    summary  the chat's own summary, which comes last
    """
    name: str | None = None
    """The name of the speaker, or of the nested chat."""
    asks_a_person: bool = False
    open_requests: int = 0
    """How many requests it has open, since a step can ask several things at once."""
    is_stale: bool = False
    """Whether a message or an amendment came meanwhile, so that a choice must be made again."""


class TestedMessage(BaseModel):
    """What the built-in conditions made of a message, kept until the user's functions see it."""

    count: int
    """How many messages there were, this one included."""
    fired: dict[str, Stop] = Field(default_factory=dict)
    """The built-in conditions that fired, by their keys."""
    backstop: Stop | None = None
    """The reason to stop here if the chat's `termination` gives none."""


class Cue(BaseModel):
    """A message that may trigger a nested chat."""

    at: int
    """The id of the message's event."""
    names: list[str]
    """The nested chats that it is known to trigger, by a keyword or by its speaker."""


class Guest(BaseModel):
    """An agent that the team doesn't list, to which a tool has handed off."""

    at: int
    """The id of the event that holds the agent's definition."""
    is_asked: bool = False


class Trouble(BaseModel):
    """The failure that ends the chat, with the step or the nested team that a resume retries."""

    error: Failure
    step: int | None = None
    child: int | None = None


class ChatState(BaseModel):
    seed: str = ""
    count: int = 0
    """How many messages there are, not counting tool calls."""
    rounds: int = 0
    rounds_in_vain: int = 0
    """The rounds played until it last failed with NO_ANSWER. A resume allows as many again."""
    tokens: int = 0
    seconds: float = 0
    """How long the chat had worked when its last timer fired."""
    last_at: int = 0
    """The id of the last message's event."""
    sent_at: int = 0
    """The id of the event of the last message that was sent in from outside."""
    handed_on: int = 0
    """How many of the latest turns, in a row, ended in a handoff to another agent."""
    floor: Floor = Field(default_factory=Floor)
    memory: ConditionState = Field(default_factory=dict)
    """What the termination conditions keep from one message to the next."""
    errored: list[str] = Field(default_factory=list)
    """The agents whose turn failed and was skipped. They are not selected again."""
    guests: dict[str, Guest] = Field(default_factory=dict)

    doing: Doing | None = None
    awaits_conversation: bool = False
    """Whether it has yet to hear where the last run of its conversation left off."""
    paused: bool = False
    held: Held | None = None
    """Set while the pause is only the engine's, which is applying a control between steps."""
    finished: bool = False
    # What is due, in the order in which `_advance` handles it
    trouble: Trouble | None = None
    summed_up: bool = False
    stop: Stop | None = None
    unchecked: list[TestedMessage] = Field(default_factory=list)
    cues: list[Cue] = Field(default_factory=list)
    handoff: str | None = None


@dataclass
class FlowContext:
    """What the flow has while it handles one event: the chat, its state, and the commands."""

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

    def cancel(self, outcome: Literal["failed", "withdrawn"] = "withdrawn") -> None:
        """Cancel whatever the chat is waiting for. If that is a turn, end its round."""
        doing, self.state.doing, self.state.trouble = self.state.doing, None, None
        if doing is not None:
            self.commands.append(Cancel())
        if doing and doing.what == "turn":
            self.emit(
                RoundEnded(round=self.state.rounds + 1, speaker=doing.name or "", outcome=outcome)
            )
