"""Reading an answer as a task's output."""

from typing import Any, cast

from pydantic import BaseModel

from orchestrator.agents.structured import output_of, read_as
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.errors import StepError
from orchestrator.teams.crew.options import Verdict
from orchestrator.teams.crew.steps.situation import TaskSituation


def output_type_of(situation: TaskSituation, agent: Agent | None = None) -> type[BaseModel] | None:
    named = situation.task.output_type or (agent.output_type if agent else None)
    return cast(type[BaseModel], situation.step.resolve(named)) if named else None


def read_output(kind: type[BaseModel] | None, answer: Any) -> Any:
    if answer is None:
        message = "the function returned None. Return the task's output: text or JSON data."
        raise StepError(message, code="INVALID_REPLY", retry=False)
    if isinstance(answer, Verdict):
        message = "it gave a Verdict where work was wanted. See ctx.purpose for which is asked."
        raise StepError(message, code="INVALID_REPLY", retry=False)
    return output_of(answer if kind is None else read_as(kind, answer))
