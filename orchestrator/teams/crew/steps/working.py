"""Producing a draft: by a member's model or policy, the crew's executor, or a nested team."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from orchestrator.agents.context import StepContext
from orchestrator.agents.loop import Brief, consult, narrated, respond
from orchestrator.agents.structured import ask_for, example_of
from orchestrator.core import jsontext
from orchestrator.core.agent import Agent, name_of_member, roster
from orchestrator.core.errors import StepError, Unreadable
from orchestrator.core.messages import USER, Message
from orchestrator.core.step import Step
from orchestrator.core.text import excerpt
from orchestrator.teams.crew import events, work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.options import Delegate
from orchestrator.teams.crew.steps import memory, prompts
from orchestrator.teams.crew.steps.outputs import output_type_of, read_output
from orchestrator.teams.crew.steps.situation import Situation


def delegate(reason: str, to: str | None = None) -> Delegate:
    """Hand this whole task to a colleague who is better suited to it.

    Args:
        reason: Why, and what they need to know.
        to: The colleague's name. Leave it out to have the best one chosen.
    """
    return Delegate(reason, to)


def do_task(
    crew: Crew, job: work.DoTask, step: Step
) -> events.TaskDrafted | events.DelegationRequested:
    situation = Situation(crew, job.task, step)
    ctx = _context(situation, crew.agent(job.agent), refused=job.refused)
    messages = [*_own_earlier_tasks(situation, ctx.agent), Message(USER, _prompt(situation, ctx))]
    brief = _brief(situation, ctx, job)
    if (executor := crew.executor) and not ctx.agent.policy:
        answer = narrated(ctx, messages, lambda: consult(ctx, brief, executor, ctx.task, ctx.agent))
    else:
        answer = respond(ctx, messages, brief)

    if isinstance(answer.value, Delegate):
        reason, to = str(answer.value.reason or ""), name_of_member(answer.value.to)
        to = str(to) if to else None
        return events.DelegationRequested(task=job.task, agent=job.agent, reason=reason, to=to)
    raw = answer.text if answer.text and answer.text != answer.value else None
    return events.TaskDrafted(
        task=job.task, agent=job.agent, output=answer.value, raw=raw, iterations=answer.iterations
    )


def brief_team(crew: Crew, job: work.BriefTeam, step: Step) -> events.TeamBriefed:
    situation = Situation(crew, job.task, step)
    prompt = _prompt(situation, _context(situation, Agent(job.agent)))
    return events.TeamBriefed(task=job.task, prompt=prompt)


def collect_from_team(
    crew: Crew, job: work.CollectFromTeam, step: Step
) -> events.TaskDrafted | events.OutputRefused:
    output, kind = step.report(job.child).output, output_type_of(Situation(crew, job.task, step))
    try:
        output = read_output(kind, "" if output is None else output)
    except Unreadable as error:
        return events.OutputRefused(task=job.task, reason=str(error))
    return events.TaskDrafted(task=job.task, agent=job.agent, output=output)


def _context(situation: Situation, agent: Agent, *, refused: bool = False) -> StepContext:
    draft = situation.draft_to_revise(agent.name)
    feedback = situation.feedback(refused=refused)
    ctx = situation.context(agent, feedback=feedback, draft=draft and jsontext.plain(draft.output))
    return replace(ctx, memories=memory.recall(situation, ctx))


def _prompt(situation: Situation, ctx: StepContext) -> str:
    kind, handed = output_type_of(situation, ctx.agent), situation.last(events.DelegationAccepted)
    asked = handed and situation.last(events.DelegationRequested, handed.agent)
    return prompts.sections(
        situation.request and f"The crew's request: {situation.request}",
        situation.plan and f"The crew's plan:\n{situation.plan}",
        *(f"From an earlier run:\n{text}" for text in ctx.memories),
        prompts.outputs(situation.outputs),
        prompts.task_text(situation.task),
        kind and ask_for(kind),
        asked and handed.to == ctx.agent.name and f"{handed.agent} handed it on: {asked.reason}",
        prompts.past_calls(situation.step.past_calls(situation.tool_calls(ctx.agent.name))),
        ctx.draft is not None and f"The last draft:\n{jsontext.as_text(ctx.draft)}",
        ctx.feedback and f"Feedback: {ctx.feedback}",
    )


def _own_earlier_tasks(situation: Situation, agent: Agent) -> list[Message]:
    """As earlier turns, less those whose output the prompt shows anyway."""
    messages: list[Message] = []
    room = situation.crew.max_context if agent.memory else 0
    for name, draft in situation.earlier():
        if room <= 0:
            break
        if draft.agent == agent.name and name not in situation.outputs:
            asked = prompts.task_text(situation.crew.task(name).filled(situation.inputs))
            said = Message(agent.name, excerpt(draft.text(), room), role="assistant")
            messages[:0] = [Message(USER, excerpt(asked, room)), said]
            room -= len(asked) + len(said.content)
    return messages


def _brief(situation: Situation, ctx: StepContext, job: work.DoTask) -> Brief:
    crew, kind = situation.crew, output_type_of(situation, ctx.agent)
    able = [member.name for member in crew.able_members(situation.task)]
    others = [name for name in able if name != job.agent or crew.delegation.allow_self]
    colleagues = situation.members(others) if job.may_delegate else []

    def read(answer: Any) -> Any:
        if not isinstance(answer, Delegate):
            return read_output(kind, answer)
        if job.refused:
            message = f"{job.agent} asked to delegate where it must do the work. See ctx.feedback."
            raise StepError(message, code="CREW_DELEGATION_FAILED")
        return answer

    exits: list[Callable[..., Any]] = [delegate] if colleagues else []
    surroundings = prompts.sections(
        crew.filled(ctx.inputs).description,
        colleagues and f"Your colleagues:\n{roster(colleagues)}",
    )
    return Brief(
        surroundings,
        read,
        exits,
        crew.function_calling_model,
        dry_answer=partial(example_of, kind) if kind else None,
    )
