"""Asking whoever has a task for a draft: the first one, or a revision."""

from orchestrator.teams.crew import work
from orchestrator.teams.crew.flow import consensus
from orchestrator.teams.crew.flow.state import FlowContext, Job
from orchestrator.teams.crew.task import Task


def ask_for_draft(flow: FlowContext, task: Task, job: Job, *, refused: bool = False) -> None:
    if job.holder is not None:
        job.phase = "working"
        may_delegate = not refused and may_hand_on(flow, job)
        flow.start(
            work.DoTask(
                task=task.name, agent=job.holder, may_delegate=may_delegate, refused=refused
            )
        )
    elif task.team is not None:
        job.phase = "nested"
        flow.start(work.BriefTeam(task=task.name, agent=task.team.name))
    else:
        consensus.ask_everyone(flow, task, job)


def may_hand_on(flow: FlowContext, job: Job) -> bool:
    allowed = job.holder is not None and flow.crew.agent(job.holder).allow_delegation
    return allowed and not job.escalated and flow.crew.process != "consensus"
