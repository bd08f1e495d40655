"""Producing a draft: by a member's model or policy, the crew's executor, or a nested team."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from orchestrator.agents.briefs import Answer, Brief
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.loop import consult, narrated, respond, respond_after_history
from orchestrator.agents.structured import AnswerType, output_of
from orchestrator.core import jsontext
from orchestrator.core.definitions.agent import Agent, name_of_member, roster
from orchestrator.core.errors import StepError, Unreadable
from orchestrator.core.events import Fact
from orchestrator.core.messages import USER, Message, message_behind
from orchestrator.core.result import TeamResult
from orchestrator.core.signatures import arguments_for
from orchestrator.core.step import Step
from orchestrator.teams.crew import events, work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.options import Delegate, Verdict
from orchestrator.teams.crew.steps import files, memory, prompts
from orchestrator.teams.crew.steps.situation import TaskSituation

_ROOM_FOR_A_CALL = 4000


def delegate(reason: str, to: str | None = None) -> Delegate:
    """Hand this whole task to a colleague who is better suited to it.

    Args:
        reason: Why, and what they need to know.
        to: The colleague's name. Leave it out to have the best one chosen.
    """
    return Delegate(reason, to)


def do_task(crew: Crew, job: work.DoTask, step: Step) -> list[Fact]:
    situation = TaskSituation(crew, job.task, step)
    site = _site(situation, crew.agent(job.agent), refused=job.refused)
    messages, brief = _messages(situation, site), _brief(situation, site, job)
    if (executor := crew.executor) and not site.agent.policy:
        offered = site.details["task"], site.agent
        answer = narrated(site, messages, lambda: consult(site, brief, executor, *offered))
    else:
        answer = (respond_after_history if messages else respond)(site, messages, brief)
    return situation.checkpoint(_result(job, answer))


def _result(job: work.DoTask, answer: Answer) -> events.TaskDrafted | events.DelegationRequested:
    if isinstance(answer.value, Delegate):
        reason, to = str(answer.value.reason or ""), name_of_member(answer.value.to)
        to = str(to) if to else None
        return events.DelegationRequested(task=job.task, agent=job.agent, reason=reason, to=to)
    raw = answer.text if answer.text and answer.text != answer.value else None
    return events.TaskDrafted(
        task=job.task, agent=job.agent, output=answer.value, raw=raw, iterations=answer.iterations
    )


def brief_team(crew: Crew, job: work.BriefTeam, step: Step) -> list[Fact]:
    situation = TaskSituation(crew, job.task, step)
    prompt = _prompt(situation, _site(situation, Agent(job.agent)))
    return situation.checkpoint(events.TeamBriefed(task=job.task, prompt=prompt))


def collect_from_team(
    crew: Crew, job: work.CollectFromTeam, step: Step
) -> events.TaskDrafted | events.OutputRefused:
    situation = TaskSituation(crew, job.task, step)
    result, kind = step.report(job.child), _output_type_of(situation)
    output, last = result.output, _origin_of_output(result)
    if last and last.is_truncated:
        reason = f"the max_tokens of {last.source} cut it off. It must be shorter."
        return events.OutputRefused(task=job.task, reason=reason, code="OUTPUT_TRUNCATED")
    if last and last.only_hands_off:
        reason = f"{last.source} only handed off to {last.handoff}, and nobody answered."
        return events.OutputRefused(task=job.task, reason=reason, code="NO_ANSWER")
    try:
        output = _read_output(situation, kind, "" if output is None else output)
    except Unreadable as error:
        return events.OutputRefused(task=job.task, reason=str(error))
    return events.TaskDrafted(task=job.task, agent=job.agent, output=output)


def _origin_of_output(result: TeamResult) -> Message | None:
    """The message that the output was taken from, which a seated team may have handed up."""
    last = message_behind(result.output, result.messages)
    seated = (n for n in reversed(result.nested) if last and n.team == last.source)
    inner = next((team for team in seated if team.output == result.output), None)
    return (inner and _origin_of_output(inner)) or last


def _site(situation: TaskSituation, agent: Agent, *, refused: bool = False) -> CallSite:
    draft = situation.draft_to_revise(agent.name)
    feedback = situation.feedback(refused=refused)
    site = situation.site(agent, feedback=feedback, draft=draft and jsontext.plain(draft.output))
    return replace(site, details={**site.details, "memories": memory.recall(situation, site)})


def _messages(situation: TaskSituation, site: CallSite) -> list[Message]:
    """None for a function that doesn't read them: nothing is left out of what it has in `ctx`."""
    policy = site.agent.policy and site.step.resolve(site.agent.policy)
    is_read = (
        any(arguments_for(policy, (True,), None).args) if policy else not situation.crew.executor
    )
    if not (is_read or site.agent.verbose):
        return []
    return [*_own_earlier_tasks(situation, site.agent), situation.message(_prompt(situation, site))]


def _prompt(situation: TaskSituation, site: CallSite) -> str:
    draft, feedback, memories = (site.details[key] for key in ("draft", "feedback", "memories"))
    kind, handed = _output_type_of(situation, site.agent), situation.last(events.DelegationAccepted)
    asked = handed and situation.last(events.DelegationRequested, handed.agent)
    recalled = {f"memory {number}": [text] for number, text in enumerate(memories, 1)}
    return prompts.sections(
        prompts.request(situation.request),
        prompts.plan(situation.plan),
        prompts.memories(situation.fit("memories", list(recalled), recalled.__getitem__)),
        prompts.outputs(situation.fitted_outputs()),
        prompts.task_text(situation.task),
        kind.request if kind else _wants_json(situation) and prompts.ONLY_JSON,
        asked and handed.to == site.agent.name and f"{handed.agent} handed it on: {asked.reason}",
        _past_calls(situation, site.agent),
        draft is not None and f"The last draft:\n{jsontext.as_text(draft)}",
        feedback and f"Feedback: {feedback}",
    )


def _past_calls(situation: TaskSituation, agent: Agent) -> str:
    made = situation.step.past_calls(situation.tool_calls(agent.name))
    calls = {
        f"{call.tool} (call {number})": [f"{call.tool} {call.arguments}", call.result]
        for number, call in enumerate(made, 1)
    }
    room = _ROOM_FOR_A_CALL * len(calls)  # a call that went unmentioned might be made again
    fitted = situation.fit("tool calls", list(calls), calls.__getitem__, least_room=room)
    return prompts.past_calls(fitted)


def _own_earlier_tasks(situation: TaskSituation, agent: Agent) -> list[Message]:
    """As earlier turns, less those whose output the prompt shows anyway."""
    if not agent.memory or situation.visible is situation.earlier:
        return []

    def exchange(name: str) -> list[str]:
        asked = prompts.task_text(situation.crew.task(name).filled(situation.inputs))
        return [asked, situation.drafts[situation.earlier[name]].text()]

    own = (n for n, at in situation.earlier.items() if situation.drafts[at].agent == agent.name)
    fitted = situation.fit("own tasks", [n for n in own if n not in situation.visible], exchange)
    note = prompts.left_out("these earlier tasks of yours", fitted.omitted)
    messages = [Message(USER, note)] if note else []
    for asked, said in fitted.texts.values():
        messages += [Message(USER, asked), Message(agent.name, said, role="assistant")]
    return messages


def _brief(situation: TaskSituation, site: CallSite, job: work.DoTask) -> Brief:
    crew, kind = situation.crew, _output_type_of(situation, site.agent)
    able = [member.name for member in crew.able_members(situation.task)]
    others = [name for name in able if name != job.agent or crew.delegation.allow_self]
    colleagues = situation.members(others) if job.may_delegate else []

    def read(answer: Any) -> Any:
        if not isinstance(answer, Delegate):
            return _read_output(situation, kind, answer)
        if job.refused:
            message = f"{job.agent} asked to delegate where it must do the work. See ctx.feedback."
            raise StepError(message, code="CREW_DELEGATION_FAILED")
        return answer

    exits: list[Callable[..., Any]] = [delegate] if colleagues else []
    surroundings = prompts.sections(
        crew.filled(site.inputs).description,
        colleagues and f"Your colleagues:\n{roster(colleagues)}",
    )
    return Brief(
        surroundings,
        read,
        exits,
        crew.function_calling_model,
        dry_answer=kind.example if kind else None,
        schema=kind.schema if kind else None,
    )


def _output_type_of(situation: TaskSituation, agent: Agent | None = None) -> AnswerType | None:
    named = situation.task.output_type or (agent.output_type if agent else None)
    return None if named is None else AnswerType.of(named, situation.step)


def _wants_json(situation: TaskSituation) -> bool:
    return files.is_json(situation.task.output_file or "") and not situation.step.is_dry


def _read_output(situation: TaskSituation, kind: AnswerType | None, answer: Any) -> Any:
    if answer is None and not (kind and {"type": "null"} in kind.schema.get("anyOf", ())):
        message = "the function returned None. Return the task's output: text or JSON data."
        raise StepError(message, code="INVALID_REPLY", retry=False)
    if isinstance(answer, Verdict):
        message = "it gave a Verdict where work was wanted. See ctx.purpose for which is asked."
        raise StepError(message, code="INVALID_REPLY", retry=False)
    if kind:
        return kind.read_as_data(answer)
    if isinstance(answer, str) and _wants_json(situation) and files.json_in(answer) is None:
        raise Unreadable("give only JSON, since it goes into a .json file.")
    return output_of(answer)
