"""The crew that does one item of a task with `for_each`, in a child run."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import Field

from orchestrator.core.commands import Work
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.model import RateLimit
from orchestrator.core.definitions.team import Team
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.task import ITEM, Task

_WORDING = ("title", "description", "expected_output")


class ItemCrew(Crew):
    """Its parent's crew with that one task. What all the items are shown is stored here, once."""

    kind = "crew_item"
    is_declared = False
    follows_its_parent = True

    outputs: Mapping[str, Any] = Field(default_factory=dict)
    """The outputs of the parent's tasks that this one may see."""
    has_dependencies: bool = False
    """Whether the task named those, and so is shown them whole."""
    plan: str | None = None
    queue: str | None = None
    outer_limits: Mapping[str, int] = Field(default_factory=dict)
    """The queue and the rate limits that the parent's crew has from the teams around it."""

    @classmethod
    def of(
        cls, crew: Crew, task: Task, outputs: Mapping[str, Any], plan: str | None = None
    ) -> "ItemCrew":
        single = task.model_copy(
            update={
                "for_each": None,
                "concurrency": None,
                "dependencies": (),
                "output_file": task.output_file if task.has_file_per_item else None,
            }
        )
        if not any(name == ITEM and path[0] in _WORDING for name, path in single.inputs_used()):
            told = f"{task.description}\n\nThe item: {{{ITEM}}}"
            single = single.model_copy(update={"description": told})
        own: dict[str, Any] = {"tasks": (single,), "planning_model": None, "task_callback": None}
        own |= {"outputs": outputs, "has_dependencies": bool(task.dependencies), "plan": plan}
        # With no checks, since the crew has passed them, and they would warn again.
        return cls.model_construct(**dict(crew) | own)

    def inside(self, teams: Sequence[Team], queue: str | None) -> Self:
        limits = {limit.key: limit.per_minute for team in teams for limit in team.rate_limits()}
        deps = self.deps or next((team.deps for team in reversed(teams) if team.deps), None)
        return self.model_copy(update={"outer_limits": limits, "deps": deps, "queue": queue})

    def queue_of(self, step: Work) -> str | None:
        return super().queue_of(step) or self.queue

    def queue_of_child(self, name: str) -> str | None:
        return super().queue_of_child(name) or self.queue

    def rate_limits(self) -> list[RateLimit]:
        return [*super().rate_limits(), *(RateLimit(*each) for each in self.outer_limits.items())]

    def could_use_default_model(self) -> bool:
        """That was decided for its parent, and a worker's own default must not change it."""
        return False

    def agents_lacking_a_model(self) -> list[Agent]:
        """A member that only reviews other tasks would look like one that may be given this."""
        named = {task.member for task in self.tasks}
        return [agent for agent in super().agents_lacking_a_model() if agent.name in named]
