"""Handing a task on. A refusal goes back to the asker, who then does the work."""

from functools import partial

from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.definition import seconds
from orchestrator.core.errors import unknown
from orchestrator.teams.crew import best_match, events, work
from orchestrator.teams.crew.flow import drafts
from orchestrator.teams.crew.flow.state import FlowContext, TaskProgress
from orchestrator.teams.crew.task import Task


def consider(
    flow: FlowContext, task: Task, progress: TaskProgress, request: events.DelegationRequested
) -> None:
    rules, decline = flow.crew.delegation, partial(refuse, flow, task, progress)
    if not drafts.may_hand_on(flow, progress):
        decline("not_allowed", f"{progress.holder} may not delegate this task.")
    elif rules.require_reason and not request.reason.strip():
        decline("no_reason", "no reason was given.")
    elif max(len(progress.chain) - 1, 0) >= rules.max_depth:
        decline("too_deep", f"a task may change hands {rules.max_depth} times.")
    elif request.to:
        chosen(flow, task, progress, request.to)
    elif not (free := _free_members(flow, task, progress)):
        chosen(flow, task, progress, None)
    elif rules.strategy:
        progress.phase = "delegating"
        names = tuple(member.name for member in free)
        choice = work.ChooseDelegate(task=task.name, agent=request.agent, candidates=names)
        flow.start(choice, retries=0, timeout=seconds(rules.timeout))
    else:
        others = [member for member in free if member.name != progress.holder] or free
        text = f"{request.reason} {best_match.text_of(task)}"
        best, _ = best_match.best_match(text, flow.crew.candidates(task, others), flow.load)
        chosen(flow, task, progress, best.name)


def chosen(flow: FlowContext, task: Task, progress: TaskProgress, name: str | None) -> None:
    crew, asker = flow.crew, progress.holder or ""
    decline = partial(refuse, flow, task, progress)
    member = best_match.member_called(name or "", crew.members)
    if name is None:
        decline("nobody_free", "no other member is free to take it.")
    elif member is None:
        decline("unknown", unknown("member", name, [m.name for m in crew.members]))
    elif member.name == asker and not crew.delegation.allow_self:
        decline("self", "a member can't delegate to itself.")
    elif member.name != asker and member.name in progress.chain:
        decline("earlier_holder", f"{member.name} has had this task already.")
    elif member.name not in [able.name for able in crew.able_members(task)]:
        decline("unable", f"{member.name} manages, or lacks the task's tools.")
    else:
        progress.chain = [*(progress.chain or [asker]), member.name]
        flow.give(progress, member.name)
        flow.emit(events.DelegationAccepted(task=task.name, agent=asker, to=member.name))
        flow.emit(
            events.TaskDelegated(task=task.name, agent=member.name, chain=tuple(progress.chain))
        )
        drafts.ask_for_draft(flow, task, progress)


def refuse(flow: FlowContext, task: Task, progress: TaskProgress, code: str, reason: str) -> None:
    asker = progress.holder or ""
    flow.emit(events.DelegationRejected(task=task.name, agent=asker, code=code, reason=reason))
    drafts.ask_for_draft(flow, task, progress, refused=True)


def _free_members(flow: FlowContext, task: Task, progress: TaskProgress) -> list[Agent]:
    def is_free(name: str) -> bool:
        if name == progress.holder:
            return flow.crew.delegation.allow_self
        return name not in progress.chain and flow.load(name)[0] == 0

    return [member for member in flow.crew.able_members(task) if is_free(member.name)]
