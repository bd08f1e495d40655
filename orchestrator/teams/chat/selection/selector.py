"""What a selector is, and what it knows when it chooses."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import BaseModel, Field

from orchestrator.core import handed_down
from orchestrator.core.code import live
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.definition import Definition
from orchestrator.core.definitions.instances import Instance
from orchestrator.core.definitions.model import Model
from orchestrator.core.errors import Problem, UsageError
from orchestrator.core.messages import Message
from orchestrator.core.signatures import call_alone


@dataclass(frozen=True)
class Choice:
    """What a selector returns when it has more to record than a name."""

    speaker: str
    reason: str = ""
    confidence: float = 1.0
    fallback: bool = False
    """The method gave no answer, so this is round robin's."""


class Floor(BaseModel):
    """The record of who has spoken, reduced to what the selection methods need."""

    turns: int = 0
    last: str | None = None
    following: list[str] = Field(default_factory=list)
    """The agents after the last speaker in the list. They keep the place if that one leaves."""
    streak: int = 0
    """How many turns in a row the last speaker has had."""
    spoke_at: dict[str, int] = Field(default_factory=dict)
    credits: dict[str, int] = Field(default_factory=dict)
    """Each agent's balance in weighted selection."""
    cues: list[str] = Field(default_factory=list)
    """The texts that rules look for, and that the last message held."""

    def taken_by(self, speaker: str, roster: Sequence[str]) -> None:
        self.turns += 1
        self.streak = self.streak + 1 if speaker == self.last else 1
        self.last, self.spoke_at[speaker] = speaker, self.turns
        if speaker in roster:
            place = roster.index(speaker) + 1
            self.following = [*roster[place:], *roster[: place - 1]]


@dataclass(frozen=True)
class SpeakerPool:
    """The agents from whom the next speaker is chosen, and what is known for the choice."""

    agents: Sequence[Agent]
    """The agents who are eligible. There is at least one."""
    roster: Sequence[Agent]
    """All of the chat's agents, in order."""
    floor: Floor = field(default_factory=Floor)
    count: int = 0
    seed: str = ""
    model: Model | str | None = None
    """The chat's default model."""

    @property
    def names(self) -> list[str]:
        return [agent.name for agent in self.agents]

    def next_in_line(self) -> str:
        order, floor = [agent.name for agent in self.roster], self.floor
        if floor.last in order:
            place = order.index(floor.last) + 1
        else:
            place = next((order.index(name) for name in floor.following if name in order), 0)
        return next(name for name in (*order[place:], *order[:place]) if name in self.names)


class SelectorHost(Protocol):
    """What a method needs in order to call a model or the user's code, which a flow can't.

    A step provides it within a run, and `select()` provides it outside one.
    """

    messages: Sequence[Message]
    state: dict[str, Any]

    def call(self, function: Callable[..., Any], *offered: Any) -> Any: ...

    def restore(self, selector: Instance) -> Any:
        """Return the user's selector, as it was after its last choice."""

    def ask(self, agent: Agent, prompt: str, read: Callable[[str], Choice]) -> Choice | None:
        """Ask a model. Return None if it gave nothing that `read` accepts."""


class Selector(BaseModel):
    """Subclass it for a selector with state. Its fields are checkpointed after each choice."""

    @abstractmethod
    def select(self, messages: Sequence[Message], agents: Sequence[Agent]) -> Any:
        """One of `agents`, its name, or a `Choice`. None means round robin."""


class Method(Definition, Selector):
    """A built-in selector."""

    def select(self, messages: Sequence[Message], agents: Sequence[Agent | str]) -> str:
        """Return the name of the agent who would speak after this transcript."""
        roster = [agent if isinstance(agent, Agent) else Agent(agent) for agent in agents]
        pool = SpeakerPool(roster, roster, count=len(messages))
        for message in messages:
            if message.source in pool.names and not message.is_call:
                self.charge(pool, message.source)
                pool.floor.taken_by(message.source, pool.names)
        pool.floor.cues = self.cues_in(messages[-1]) if messages else []
        able = [agent for agent in roster if agent.available]
        pool = SpeakerPool(able, roster, pool.floor, pool.count)
        if not (method := self.for_pool(pool)).eligible(pool):
            raise UsageError("nobody can be selected. Give an agent that is active or idle.")
        return (method.choose(pool) or method.consult(pool, _Alone(pool, messages))).speaker

    def for_pool(self, pool: SpeakerPool) -> "Method":
        """Return the method that chooses among these agents. Only `auto` gives another."""
        return self

    def eligible(self, pool: SpeakerPool) -> bool:
        """Whether it can choose anyone at all."""
        return bool(pool.agents)

    def choose(self, pool: SpeakerPool) -> Choice | None:
        """Return the choice, or None if that takes a model or the user's code."""
        return None

    def consult(self, pool: SpeakerPool, host: SelectorHost) -> Choice:
        """Make a choice that `choose` couldn't."""
        return self.choose(pool) or round_robin(pool)

    def charge(self, pool: SpeakerPool, speaker: str) -> None:
        """Record that `speaker` has been given a turn, for a method that keeps accounts."""

    def cues_in(self, message: Message) -> list[str]:
        """Return the texts that its rules look for, and that the message holds."""
        return []

    def roster_problems(self, names: Sequence[str]) -> Iterator[Problem]:
        yield from ()

    def without(self, name: str) -> "Method":
        """Return a copy that no longer mentions an agent who leaves."""
        return self


def round_robin(pool: SpeakerPool, because: str | None = None) -> Choice:
    reason = f"{because}, so round robin" if because else "round robin"
    return Choice(pool.next_in_line(), reason, fallback=because is not None)


@dataclass
class _Alone:
    pool: SpeakerPool
    messages: Sequence[Message]
    state: dict[str, Any] = field(default_factory=dict)

    def call(self, function: Callable[..., Any], *offered: Any) -> Any:
        return call_alone(function, *offered)

    def restore(self, selector: Instance) -> Any:
        return selector.make(live)

    def ask(self, agent: Agent, prompt: str, read: Callable[[str], Choice]) -> Choice | None:
        dry_answer = self.pool.next_in_line
        choice: Choice | None = handed_down.ask_outside_a_run(agent, prompt, read, dry_answer)
        return choice
