"""Deciding who does what: the plan, the manager's assignments, and a delegation's strategy."""

from typing import Any

from orchestrator.agents.briefs import Brief
from orchestrator.agents.context import site_for
from orchestrator.agents.functions import call_function
from orchestrator.agents.loop import respond
from orchestrator.core.definitions.agent import Agent, name_of_member, roster
from orchestrator.core.errors import Unreadable, unknown
from orchestrator.core.events import start_of
from orchestrator.core.messages import USER, Message
from orchestrator.core.step import Step
from orchestrator.teams.crew import best_match, events, work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.steps import prompts
from orchestrator.teams.crew.steps.situation import TaskSituation


def plan(crew: Crew, job: work.Plan, step: Step) -> events.CrewPlanned:
    start = start_of(step.log)
    prompt = prompts.sections(
        prompts.request(start.task),
        f"The crew:\n{roster(member.filled(start.inputs) for member in crew.members)}",
        *(prompts.task_text(t.filled(start.inputs), f"Task {t.name}") for t in crew.tasks),
        "Write a short plan for how the crew should go about these tasks, step by step.",
    )
    site = site_for(step, crew, Agent(job.agent, model=crew.planning_model))
    brief = Brief(crew.filled(start.inputs).description)
    return events.CrewPlanned(
        plan=respond(site, [Message(USER, prompt, files=start.files)], brief).value
    )


def assign(agent: str, reason: str = "") -> tuple[str, str]:
    """Give the task to one member.

    Args:
        agent: The member's name.
        reason: Why it suits them.
    """
    return agent, reason


def assign_task(crew: Crew, job: work.Assign, step: Step) -> events.TaskAssigned:
    situation = TaskSituation(crew, job.task, step)
    names = [member.name for member in crew.candidates(situation.task)]
    members = situation.members(names)

    def read(answer: Any) -> events.TaskAssigned:
        name, reason = (answer, "") if isinstance(answer, str) else answer
        if (member := best_match.member_called(name, members)) is None:
            raise Unreadable(f"{unknown('member', name[:80], names)} Call assign.")
        reason = reason or f"chosen by {job.agent}"
        return events.TaskAssigned(task=job.task, agent=member.name, reason=reason)

    prompt = prompts.sections(
        prompts.request(situation.request),
        prompts.plan(situation.plan),
        prompts.task_text(situation.task, "The task"),
        f"Your crew:\n{roster(members)}",
        "Call assign to give this task to the member who suits it best.",
    )
    site = situation.site(crew.agent(job.agent).without_tools())
    brief = Brief(
        read=read,
        exits=[assign],
        tool_model=crew.function_calling_model,
        dry_answer=lambda: names[0],
    )
    assigned: events.TaskAssigned = respond(site, [situation.message(prompt)], brief).value
    return assigned


def choose_delegate(crew: Crew, job: work.ChooseDelegate, step: Step) -> events.DelegateChosen:
    situation = TaskSituation(crew, job.task, step)
    site = situation.site(crew.agent(job.agent))
    if crew.delegation.strategy is None:  # an amendment has removed it
        return events.DelegateChosen(task=job.task, to=job.candidates[0])
    candidates = situation.members(job.candidates)
    chosen = call_function(
        site, crew.delegation.strategy, site.details["task"], site.agent, candidates
    )
    return events.DelegateChosen(task=job.task, to=str(name_of_member(chosen)) if chosen else None)
