"""The crew that users declare. Its fields are in `base.py`, and its checks in `checks.py`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

from orchestrator.core.commands import Work
from orchestrator.core.definitions import placeholders
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.inputs import Entered, Input
from orchestrator.core.definitions.model import RateLimit
from orchestrator.core.errors import Problem
from orchestrator.core.events import RunStarted
from orchestrator.teams.crew import checks, lists, work
from orchestrator.teams.crew.base import BaseCrew
from orchestrator.teams.crew.options import INVALID_CONFIG
from orchestrator.teams.crew.task import ITEM, Task


class Crew(BaseCrew):
    """A team whose members work through tasks."""

    kind = "crew"

    def queue_of(self, step: Work) -> str | None:
        """A reviewer, a voter or a manager stays on its own queue, if it has one."""
        task = self.tasks_by_name().get(step.task or "")
        of_task = task.queue if task else None
        is_the_work = isinstance(step, work.DoTask | work.WriteOutput)
        return (is_the_work and of_task) or super().queue_of(step) or of_task

    def queue_of_child(self, name: str) -> str | None:
        return self.task(name).queue

    def rate_limits(self) -> list[RateLimit]:
        return [RateLimit(f"crew {self.name}", self.max_rpm)] if self.max_rpm else []

    def for_run(self, start: RunStarted) -> Self:
        if self.tasks or not start.task:
            return self
        return self.replace(tasks=[Task("task", placeholders.escape(start.task))])

    def declared_inputs(self, *, nested: bool = False) -> dict[str, Input]:
        declared = super().declared_inputs(nested=nested)
        if ITEM in declared and not lists.needs_item_from_outside(self):
            del declared[ITEM]
        return declared | {name: lists.as_input(name) for name in lists.listing_inputs(self)}

    def inputs_as_data(self, given: Mapping[str, Any], *, nested: bool = False) -> dict[str, Any]:
        inputs = dict(given)
        for name in lists.listing_inputs(self):
            key = placeholders.key_of(name, inputs)
            if key is not None and isinstance(inputs[key], Entered):
                inputs[key] = lists.as_input(name).read(inputs[key])
        return super().inputs_as_data(inputs, nested=nested)

    def agents_lacking_a_model(self) -> list[Agent]:
        return checks.members_lacking_a_model(self)

    def model_problems(self) -> Iterator[Problem]:
        # A real model would make up what it has no tool to find.
        for need in () if self.is_dry else self.unmet:
            yield Problem(need, code=INVALID_CONFIG)
        yield from super().model_problems()

    def nesting_problems(self) -> Iterator[Problem]:
        if not self.tasks:
            yield Problem("a nested crew needs tasks of its own. Add some.")

    def start_problems(self, start: RunStarted) -> Iterator[Problem]:
        yield from super().start_problems(start)
        if not self.tasks:
            message = "this crew has no tasks. Add some, or give the run a task."
            yield Problem(message, ("tasks",), INVALID_CONFIG)

    def input_problems(self, inputs: Mapping[str, Any]) -> Iterator[Problem]:
        for task in self.tasks:
            if task.team and not task.for_each:
                for problem in task.team.input_problems(inputs):
                    yield replace(problem, path=("tasks", task.name, "agent", *problem.path))
        yield from lists.input_problems(self, inputs)
        yield from checks.input_problems(self, inputs)

    def _problems(self) -> Iterator[Problem]:
        yield from super()._problems()
        if self.agents or self.nested_teams():
            yield from checks.problems(self)
            yield from lists.problems(self)
