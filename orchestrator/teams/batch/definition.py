"""What is stored of a batch. Its items are rows of their own."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import PlainValidator

from orchestrator.core.children import DEFAULT_CONCURRENCY
from orchestrator.core.definitions.definition import seconds
from orchestrator.core.definitions.team import Team, as_team
from orchestrator.core.errors import Problem
from orchestrator.core.events import RunStarted


def _as_team(value: Any) -> Team:
    return value if isinstance(value, Team) else as_team(value)


class Batch(Team):
    """It has its team's name, so that a worker which serves that team serves it too."""

    kind = "batch"
    lists_its_agents = False
    is_declared = False

    team: Annotated[Team, PlainValidator(_as_team)]
    concurrency: int = DEFAULT_CONCURRENCY

    @classmethod
    def of(cls, team: Team, concurrency: int) -> "Batch":
        return cls(team.name, model=team.model, team=team, concurrency=concurrency)

    @property
    def limits(self) -> tuple[int, float]:
        """The retries and the timeout of its step."""
        return self.max_retries, seconds(self.step_timeout)

    def as_its_child(self, team: Team) -> Team:
        return team

    def could_use_default_model(self) -> bool:
        return False

    def start_problems(self, start: RunStarted) -> Iterator[Problem]:
        """Its items have been checked one by one."""
        yield from ()

    def nesting_problems(self) -> Iterator[Problem]:
        yield Problem("a batch can't work inside another team. Use `for_each` or ctx.map.")
