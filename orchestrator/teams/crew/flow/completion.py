"""A draft that has passed is written to its file, then to memory, and only then is complete."""

from orchestrator.teams.crew import events, work
from orchestrator.teams.crew.flow.state import FlowContext, Job
from orchestrator.teams.crew.task import Task


def keep(flow: FlowContext, task: Task, job: Job) -> None:
    job.phase = "keeping"
    if task.output_file:
        flow.start(work.WriteOutput(task=task.name, agent=job.author, draft=job.draft))
    else:
        remember(flow, task, job)


def remember(flow: FlowContext, task: Task, job: Job) -> None:
    if flow.crew.memory:
        flow.start(work.Remember(task=task.name, agent=job.author, draft=job.draft))
    else:
        complete(flow, task, job)


def complete(flow: FlowContext, task: Task, job: Job) -> None:
    del flow.state.active[task.name]
    flow.state.completed.append(task.name)
    flow.emit(
        events.TaskCompleted(
            task=task.name, agent=job.author, draft=job.draft, review_outcome=job.review_outcome
        )
    )
    if flow.crew.task_callback:
        flow.deliver(work.TaskCallback(agent="task_callback", completed=task.name))
