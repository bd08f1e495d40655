"""Asking whoever has a task for a draft: the first one, or a revision."""

from orchestrator.teams.crew import work
from orchestrator.teams.crew.flow import consensus
from orchestrator.teams.crew.flow.state import FlowContext, TaskProgress
from orchestrator.teams.crew.task import Task


def ask_for_draft(
    flow: FlowContext, task: Task, progress: TaskProgress, *, refused: bool = False
) -> None:
    if progress.holder is not None:
        progress.phase = "working"
        may_delegate = not refused and may_hand_on(flow, progress)
        flow.start(
            work.DoTask(
                task=task.name, agent=progress.holder, may_delegate=may_delegate, refused=refused
            )
        )
    elif task.team is not None:
        progress.phase = "nested"
        flow.start(work.BriefTeam(task=task.name, agent=task.team.name))
    else:
        consensus.ask_everyone(flow, task, progress)


def may_hand_on(flow: FlowContext, progress: TaskProgress) -> bool:
    allowed = progress.holder is not None and flow.crew.agent(progress.holder).allow_delegation
    return allowed and not progress.escalated and flow.crew.process != "consensus"
