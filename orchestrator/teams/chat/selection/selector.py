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
from orchestrator.core.errors import Problem, UsageError
from orchestrator.core.messages import Message
from orchestrator.core.model import Model
from orchestrator.core.signatures import call_alone
from orchestrator.core.text import mentions


@dataclass(frozen=True)
class Choice:
    """What a selector returns when it has more to record than a name."""

    speaker: str
    reason: str = ""
    confidence: float = 1.0
    fallback: bool = False
    """The method gave no answer, so this is round robin's."""


class Floor(BaseModel):
    """Who has spoken, in as little as any method needs."""

    turns: int = 0
    last: str | None = None
    following: list[str] = Field(default_factory=list)
    """Those after the last speaker, as the list then was. It holds the place if that one leaves."""
    streak: int = 0
    spoke_at: dict[str, int] = Field(default_factory=dict)
    credits: dict[str, int] = Field(default_factory=dict)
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
class Scene:
    agents: Sequence[Agent]
    """Those who are eligible. There is at least one."""
    roster: Sequence[Agent]
    floor: Floor = field(default_factory=Floor)
    count: int = 0
    seed: str = ""
    model: Model | str | None = None
    """The chat's."""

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


class Means(Protocol):
    """What a method can do only in a step, or outside any run."""

    messages: Sequence[Message]
    state: dict[str, Any]

    def call(self, function: Callable[..., Any], *offered: Any) -> Any: ...

    def restore(self, selector: Instance) -> Any:
        """The user's object, as it was after its last choice."""

    def ask(self, agent: Agent, prompt: str, read: Callable[[str], Choice]) -> Choice | None:
        """None if the model gave nothing that `read` accepts."""


class Selector(BaseModel):
    """Subclass it for a selector with state. Its fields are checkpointed after each choice."""

    @abstractmethod
    def select(self, messages: Sequence[Message], agents: Sequence[Agent]) -> Any:
        """One of `agents`, its name, or a `Choice`. None means round robin."""


class Method(Definition, Selector):
    """A built-in selector."""

    def select(self, messages: Sequence[Message], agents: Sequence[Agent | str]) -> str:
        """Who would speak after this transcript."""
        roster = [agent if isinstance(agent, Agent) else Agent(agent) for agent in agents]
        scene = Scene(roster, roster, count=len(messages))
        for message in messages:
            if message.source in scene.names and not message.is_call:
                self.charge(scene, message.source)
                scene.floor.taken_by(message.source, scene.names)
        scene.floor.cues = self.cues_in(messages[-1]) if messages else []
        able = [agent for agent in roster if agent.available]
        scene = Scene(able, roster, scene.floor, scene.count)
        if not (method := self.for_scene(scene)).eligible(scene):
            raise UsageError("nobody can be selected. Give an agent that is active or idle.")
        return (method.choose(scene) or method.consult(scene, _Alone(scene, messages))).speaker

    def for_scene(self, scene: Scene) -> "Method":
        return self

    def eligible(self, scene: Scene) -> bool:
        """Whether it can choose anyone at all."""
        return bool(scene.agents)

    def choose(self, scene: Scene) -> Choice | None:
        """The choice; or None, if it takes a model or the user's code."""
        return None

    def consult(self, scene: Scene, means: Means) -> Choice:
        """Make a choice that `choose` couldn't."""
        return self.choose(scene) or round_robin(scene)

    def charge(self, scene: Scene, speaker: str) -> None:
        """Note on the floor that `speaker` has been given a turn."""

    def cues(self) -> list[str]:
        return []

    def cues_in(self, message: Message) -> list[str]:
        text = message.words
        return [c for c in self.cues() if mentions(text, c, ignore_case=True, whole_word=False)]

    def roster_problems(self, names: Sequence[str]) -> Iterator[Problem]:
        yield from ()

    def without(self, name: str) -> "Method":
        """A copy that no longer mentions an agent who leaves."""
        return self


def round_robin(scene: Scene, because: str | None = None) -> Choice:
    reason = f"{because}, so round robin" if because else "round robin"
    return Choice(scene.next_in_line(), reason, fallback=because is not None)


@dataclass
class _Alone:
    scene: Scene
    messages: Sequence[Message]
    state: dict[str, Any] = field(default_factory=dict)

    def call(self, function: Callable[..., Any], *offered: Any) -> Any:
        return call_alone(function, *offered)

    def restore(self, selector: Instance) -> Any:
        return selector.make(live)

    def ask(self, agent: Agent, prompt: str, read: Callable[[str], Choice]) -> Choice | None:
        dry_answer = self.scene.next_in_line
        choice: Choice | None = handed_down.ask_outside_a_run(agent, prompt, read, dry_answer)
        return choice
