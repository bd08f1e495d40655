"""A draft that has passed is written to its file, then to memory, and only then is complete."""

from orchestrator.teams.crew import events, work
from orchestrator.teams.crew.flow.state import FlowContext, TaskProgress
from orchestrator.teams.crew.task import Task


def keep(flow: FlowContext, task: Task, progress: TaskProgress) -> None:
    progress.phase = "keeping"
    if task.output_file and not task.has_file_per_item:
        flow.start(work.WriteOutput(task=task.name, agent=progress.author, draft=progress.draft))
    else:
        remember(flow, task, progress)


def remember(flow: FlowContext, task: Task, progress: TaskProgress) -> None:
    if flow.crew.memory and not progress.for_each:  # each item has been kept by itself
        flow.start(work.Remember(task=task.name, agent=progress.author, draft=progress.draft))
    else:
        complete(flow, task, progress)


def complete(flow: FlowContext, task: Task, progress: TaskProgress) -> None:
    del flow.state.active[task.name]
    flow.state.completed.append(task.name)
    flow.emit(
        events.TaskCompleted(
            task=task.name,
            agent=progress.author,
            draft=progress.draft,
            review_outcome=progress.review_outcome,
        )
    )
    if flow.crew.task_callback:
        flow.deliver(work.TaskCallback(agent="task_callback", completed=task.name))
