"""What a user declares for an arena."""

import inspect
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from orchestrator.core.code import live
from orchestrator.core.definitions.definition import PositiveCount
from orchestrator.core.definitions.instances import Instance
from orchestrator.core.definitions.team import Agents, Team
from orchestrator.core.errors import Problem
from orchestrator.core.events import RunStarted
from orchestrator.teams.arena.parts import ConversationEnvironment, Environment, Orchestrator


class StoredEnvironment(Instance):
    base = Environment
    default = ConversationEnvironment


class StoredOrchestrator(Instance):
    base = default = Orchestrator


class Arena(Team):
    """Agents in an environment, under an orchestrator that plays one step at a time."""

    kind = "arena"
    positional = ("name", "agents", "environment", "orchestrator")
    has_transcript = True

    agents: Agents = Field(default=(), kw_only=False)
    environment: Annotated[Any, PlainValidator(StoredEnvironment.of)] = Field(
        default_factory=StoredEnvironment, kw_only=False
    )
    orchestrator: Annotated[Any, PlainValidator(StoredOrchestrator.of)] = Field(
        default_factory=StoredOrchestrator, kw_only=False
    )
    """This and `environment` are objects or their classes. Each run starts from a copy."""
    description: str = ""
    max_steps: PositiveCount = 100

    def _problems(self) -> Iterator[Problem]:
        yield from super()._problems()
        for agent in self.agents:
            if agent.queue:
                message = (
                    "one step plays all of an arena's agents. Give the run this queue instead."
                )
                yield Problem(message, ("agents", agent.name, "queue"))
            agent.warn_if_set("an arena", "handoffs")
        kind = self.environment.cls and live(self.environment.cls)
        for method in ("observe", "is_terminal", "add_message"):
            if inspect.iscoroutinefunction(getattr(kind, method, None)):
                yield Problem(
                    f"{method} can't be async. Do the waiting in `step`.", ("environment",)
                )

    def start_problems(self, start: RunStarted) -> Iterator[Problem]:
        yield from super().start_problems(start)
        if start.agent is not None:
            yield Problem("in an arena the orchestrator says who starts. Remove this.", ("agent",))
