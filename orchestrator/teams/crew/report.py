"""A crew's part of the result, folded from its log."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from statistics import fmean
from typing import Any, get_args

from orchestrator.core.definitions.model import Usage
from orchestrator.core.events import Event, RunCancelled, RunResumed, StepFailed, StepRetrying
from orchestrator.core.kind import Record
from orchestrator.core.result import (
    MemberResult,
    NestedResult,
    ReviewRecord,
    TaskResult,
    VoteRecord,
)
from orchestrator.core.step import StepRecord
from orchestrator.teams.crew import events, work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.options import ReviewDecision

_BUSY = ("working", "delegating", "reviewing")


def report(crew: Crew, record: Record) -> dict[str, Any]:
    log, steps = record.log, record.steps
    tasks = _tasks(crew, log, steps)
    completed = [event.data for event in log if isinstance(event.data, events.TaskCompleted)]
    plans = (event.data.plan for event in log if isinstance(event.data, events.CrewPlanned))
    end = next((e.data for e in log if isinstance(e.data, events.CrewCompleted)), None)
    return {
        "tasks": _with_nested(tasks, record.nested),
        "members": _members(crew, log, steps, tasks),
        "plan": next(plans, None),
        "agent": completed[-1].agent if completed else None,
        "output": tasks[end.last_task].output if end else None,
        "errors": {name: task.error for name, task in tasks.items() if task.error},
        "summary": f"{len(completed)} of {len(tasks)} tasks completed",
        "metrics": _totals(log, tasks),
    }


def output_at(log: Sequence[Event]) -> int | None:
    facts = [event.data for event in reversed(log)]
    end = next((fact for fact in facts if isinstance(fact, events.CrewCompleted)), None)
    done = (fact for fact in facts if isinstance(fact, events.TaskCompleted))
    return next((fact.draft for fact in done if end and fact.task == end.last_task), None)


def _tasks(crew: Crew, log: Sequence[Event], steps: Sequence[StepRecord]) -> dict[str, TaskResult]:
    tasks = {task.name: TaskResult(name=task.name, agent=task.member) for task in crew.tasks}
    ballots: dict[str, tuple[int, ...]] = {}
    drafting = {step.number for step in steps if isinstance(step.work, work.DoTask | work.DoItems)}
    for event in log:
        match event.data:
            case events.VoteOpened(task=name, round=1, drafts=drafts):
                ballots[name], tasks[name].votes = drafts, []
                tasks[name].candidates = [events.draft_at(log, draft).output for draft in drafts]
            case events.VoteCast(task=name, agent=voter, round=number, draft=draft, reason=reason):
                choice = ballots[name].index(draft)
                vote = VoteRecord(voter=voter, round=number, choice=choice, reason=reason)
                tasks[name].votes.append(vote)
            case events.TaskStarted(task=name) if name not in tasks:
                # A nested crew had done it by the time that an amendment took it out.
                _apply(tasks.setdefault(name, TaskResult(name=name)), event, log)
            case events.TaskFact(task=name) if name in tasks:
                _apply(tasks[name], event, log)
            case StepRetrying(task=str(name)) | StepFailed(task=str(name)):
                tasks[name].cause = event.data.error
            case RunResumed(after_failure=True):
                for task in tasks.values():
                    if task.status == "cancelled":
                        task.status, task.error = "pending", None
            case RunCancelled():
                for task in tasks.values():
                    if task.status not in ("completed", "failed"):
                        task.status = "cancelled"

    by_task = defaultdict(list)
    for step in steps:
        by_task[step.work.task].append(step)
    for name, task in tasks.items():
        own = by_task[name]
        task.usage = Usage.total(step.usage for step in own)
        if task.started_at is not None:
            task.attempts = 1 + sum(step.attempt - 1 for step in own if step.number in drafting)
        if task.status == "in_progress" and task.agent and not any(step.started for step in own):
            task.status = "assigned"
    return tasks


def _with_nested(
    tasks: dict[str, TaskResult], nested: Sequence[NestedResult]
) -> dict[str, TaskResult]:
    inner: dict[str, TaskResult] = {}
    for team in nested:
        task = tasks[team.name]
        task.messages, task.usage = team.messages, Usage.total([task.usage, team.usage])
        inner |= {f"{team.name}/{name}": result for name, result in team.tasks.items()}
    return tasks | inner


def _apply(task: TaskResult, event: Event, log: Sequence[Event]) -> None:
    match event.data:
        case events.TaskStarted(agent=agent):
            task.status, task.agent, task.error, task.ended_at = "in_progress", agent, None, None
            task.started_at, task.delegation_chain = task.started_at or event.time, []
        case events.TaskResumed():
            task.status, task.error, task.ended_at = "in_progress", None, None
        case events.TaskAssigned(agent=agent, reason=reason):
            task.agent, task.assignment = agent, reason
        case events.TaskDelegated(agent=agent, chain=chain):
            task.status, task.agent, task.delegation_chain = "delegated", agent, list(chain)
        case events.TaskEscalated(agent=agent):
            task.agent = agent
            task.delegation_chain += [agent] if task.delegation_chain else []
        case events.TaskDrafted(iterations=iterations):
            task.iterations += iterations
        case events.ReviewRequested():
            task.status = "review"
        case events.ReviewCompleted() as verdict:
            task.status = "in_progress"
            task.reviews.append(ReviewRecord(**verdict.model_dump(exclude={"task"})))
        case events.TaskCompleted(agent=agent, draft=at, review_outcome=outcome):
            draft = events.draft_at(log, at)
            task.status, task.agent, task.ended_at = "completed", agent, event.time
            task.output, task.raw = draft.output, draft.raw or draft.text()
            task.review_outcome, task.cause = outcome, None
        case events.TaskFailed(error=error):
            task.status, task.error, task.ended_at = "failed", error, event.time
        case events.TaskCancelled(error=error):
            task.status, task.error = "cancelled", error


def _members(
    crew: Crew, log: Sequence[Event], steps: Sequence[StepRecord], tasks: dict[str, TaskResult]
) -> dict[str, MemberResult]:
    members = defaultdict(MemberResult, {member.name: MemberResult() for member in crew.members})
    busy_since: dict[str, datetime] = {}
    iterations: dict[str, list[int]] = defaultdict(list)
    # In consensus, a member can fail at a task that the others complete.
    drafting = (step for step in steps if isinstance(step.work, work.DoTask))
    open_to_all = {
        task.name for task in crew.tasks if crew.process == "consensus" and not task.agent
    }
    proposals = {step.number for step in drafting if step.work.task in open_to_all}
    repeated = {task.name for task in crew.tasks if task.for_each}
    unanswered: set[tuple[str, str]] = set()
    for event in log:
        match event.data:
            case events.MemberStatusChanged(agent=name, status=status):
                if name in busy_since:
                    members[name].seconds += (event.time - busy_since.pop(name)).total_seconds()
                members[name].status = status
                busy_since |= {name: event.time} if status in _BUSY else {}
            case events.DelegationAccepted(agent=name, to=receiver):
                members[name].delegations_sent += 1
                members[receiver].delegations_received += 1
            case events.TaskDrafted(agent=name, task=answered, iterations=count):
                iterations[name] += [] if answered in repeated else [count]
                unanswered.discard((name, answered))
            case StepFailed(agent=name, task=str(asked), step=step) if step in proposals:
                unanswered.add((name, asked))
            case RunCancelled():
                for member in members.values():
                    member.status = "idle"
    for name, _ in unanswered:
        members[name].tasks_failed += 1
    for task in tasks.values():
        if task.agent is not None and task.agent in members:
            members[task.agent].tasks_completed += task.status == "completed"
            members[task.agent].tasks_failed += task.status == "failed"
    for name, member in members.items():
        member.mean_iterations = fmean(iterations[name] or [0])
    return dict(members)


def _totals(log: Sequence[Event], tasks: dict[str, TaskResult]) -> dict[str, Any]:
    types = Counter(event.type for event in log)
    decisions = Counter(review.decision for task in tasks.values() for review in task.reviews)
    statuses = Counter(task.status for task in tasks.values())
    return {
        "tasks": {"total": len(tasks)}
        | {s: statuses[s] for s in ("completed", "failed", "cancelled")},
        "delegations": {s: types[f"delegation:{s}"] for s in ("requested", "accepted", "rejected")},
        "reviews": {"total": decisions.total()}
        | {d: decisions[d] for d in get_args(ReviewDecision)},
    }
