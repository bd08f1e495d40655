"""The two classes that users subclass for an arena. Their fields are checkpointed each step."""

import random
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel, PrivateAttr

from orchestrator.core.definitions.agent import Agent
from orchestrator.core.errors import UsageError
from orchestrator.core.messages import Message, as_script


class Environment(BaseModel):
    """The world in which agents act."""

    description: str = ""
    """A text that every agent is shown."""

    _messages: list[Message] = PrivateAttr(default_factory=list)

    @property
    def messages(self) -> Sequence[Message]:
        """All that has been said. It comes from the log, so it needs no field."""
        return tuple(self._messages)

    @abstractmethod
    def observe(self, name: str) -> Any:
        """What this agent may know: text, other JSON data, or a list of messages."""

    def add_message(self, name: str, text: str) -> None:
        self._messages.append(Message(str(name), text))

    def is_terminal(self) -> bool:
        return False

    def __orchestrator_attach__(self, messages: Sequence[Message]) -> None:
        """The arena calls this before each step. Its name can't collide with a subclass's own."""
        self._messages = list(messages)


class ConversationEnvironment(Environment):
    """An environment that shows every message to every agent."""

    def observe(self, name: str) -> Any:
        return as_script(self.messages)


class Orchestrator(BaseModel):
    """Decides who acts in each step. Unless `step` is overridden, the agents act in turn."""

    current_index: int = 0

    _environment: Environment | None = PrivateAttr(default=None)
    _rng: random.Random = PrivateAttr(default_factory=random.Random)
    _act: Callable[[Agent | str, Any], Any] | None = PrivateAttr(default=None)

    @property
    def environment(self) -> Any:
        if self._environment is None:
            raise UsageError("an orchestrator has an environment only while its Arena runs.")
        return self._environment

    @property
    def rng(self) -> random.Random:
        """A generator seeded by the run and the step, so a step that runs again draws the same."""
        return self._rng

    def act(self, agent: Agent | str, observation: Any) -> Any:
        """Get the agent's answer as text, through the journal. In an `async` step, await it."""
        if self._act is None:
            raise UsageError("an orchestrator can have agents act only while its Arena runs.")
        return self._act(agent, observation)

    def step(self, agents: Sequence[Agent]) -> Any:
        """Play one step. True ends the run."""
        agent = agents[self.current_index % len(agents)]
        action = self.act(agent, self.environment.observe(agent.name))
        self.environment.add_message(agent.name, action)
        self.current_index = (self.current_index + 1) % len(agents)
        return False

    def __orchestrator_attach__(
        self, environment: Environment, rng: random.Random, act: Callable[[Agent | str, Any], Any]
    ) -> None:
        """The arena calls this before each step, with what a checkpoint can't hold."""
        self._environment, self._rng, self._act = environment, rng, act
