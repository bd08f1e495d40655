"""Telling the user's functions what has happened."""

from collections.abc import Callable
from typing import Any

from orchestrator.agents.context import site_for
from orchestrator.agents.functions import call_function
from orchestrator.core.commands import Work
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.events import CallbackDelivered, event_at
from orchestrator.core.step import Step
from orchestrator.teams.crew import work
from orchestrator.teams.crew.definition import Crew


def after_step(crew: Crew, job: work.StepCallback, step: Step) -> CallbackDelivered:
    return _deliver(crew, job, step, crew.step_callback, event_at(step.log, job.event))


def after_task(crew: Crew, job: work.TaskCallback, step: Step) -> CallbackDelivered:
    return _deliver(crew, job, step, crew.task_callback, step.report().tasks[job.completed])


def _deliver(
    crew: Crew, job: Work, step: Step, callback: Callable[..., Any] | None, news: Any
) -> CallbackDelivered:
    assert callback is not None
    call_function(site_for(step, crew, Agent(job.agent)), callback, news.model_copy(deep=True))
    return CallbackDelivered(callback=job.agent)
