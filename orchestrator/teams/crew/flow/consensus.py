"""Every member answers; then all vote. It takes more than half of all members to win."""

import random
from operator import attrgetter

from orchestrator.core import jsontext
from orchestrator.core.events import Event, StepFailed
from orchestrator.teams.crew import events, work
from orchestrator.teams.crew.flow.state import FlowContext, Proposal, TaskProgress
from orchestrator.teams.crew.task import Task

_FAILED = "CREW_CONSENSUS_FAILED"
_RUN_OFF = 2


def ask_everyone(flow: FlowContext, task: Task, progress: TaskProgress) -> None:
    progress.phase, progress.proposals, progress.cause = "proposing", {}, None
    progress.awaited = [agent.name for agent in flow.crew.agents]
    for member in progress.awaited:
        flow.start(work.DoTask(task=task.name, agent=member, refused=True))


def record(flow: FlowContext, task: Task, progress: TaskProgress, event: Event) -> Proposal | None:
    """Count one member's answer, vote or failure. Return the winner, once there is one."""
    match event.data:
        case events.TaskDrafted(agent=member, output=output):
            key = jsontext.digest(" ".join(output.split()) if isinstance(output, str) else output)
            proposal = progress.proposals.setdefault(key, Proposal(draft=event.id, author=member))
            proposal.backers += 1
            # The first in the list speaks for equal answers, whoever happened to finish first.
            order = [agent.name for agent in flow.crew.agents]
            if member in order and proposal.author in order[order.index(member) :]:
                proposal.draft, proposal.author = event.id, member
        case events.VoteCast(agent=member, draft=draft):
            next(p for p in progress.proposals.values() if p.draft == draft).votes += 1
        case StepFailed(agent=member, step=step, error=error):
            progress.failed_steps[member], progress.cause = step, error
        case _:
            return None
    progress.awaited.remove(member)
    return None if progress.awaited else _count(flow, task, progress)


def vote_again(flow: FlowContext, task: Task, progress: TaskProgress) -> None:
    _open_vote(flow, task, progress, 1, _by_digest(progress))


def _by_digest(progress: TaskProgress) -> list[Proposal]:
    """Return the proposals in an order that gives away nothing about their authors."""
    return [progress.proposals[key] for key in sorted(progress.proposals)]


def _count(flow: FlowContext, task: Task, progress: TaskProgress) -> Proposal | None:
    majority, ranked = len(flow.crew.agents) // 2 + 1, _by_digest(progress)
    support = attrgetter("backers" if progress.phase == "proposing" else "votes")
    random.Random(f"{flow.state.seed}/{task.name}").shuffle(ranked)
    ranked.sort(key=support, reverse=True)
    if ranked and support(ranked[0]) >= majority:
        progress.failed_steps = {}
        return ranked[0]

    cause = f" The last failure: {progress.cause.message}" if progress.cause else ""
    if progress.phase == "proposing" and sum(p.backers for p in ranked) < majority:
        flow.fail(task, _FAILED, f"too few members answered to make a majority.{cause}")
    elif progress.phase == "proposing":
        vote_again(flow, task, progress)
    elif progress.round < _RUN_OFF:
        finalists = [proposal for proposal in _by_digest(progress) if proposal in ranked[:2]]
        _open_vote(flow, task, progress, _RUN_OFF, finalists)
    else:
        tally = f"{ranked[0].votes} to {ranked[1].votes}"
        flow.fail(task, _FAILED, f"the run-off went {tally}, and it takes {majority}.{cause}")
    return None


def _open_vote(
    flow: FlowContext, task: Task, progress: TaskProgress, number: int, candidates: list[Proposal]
) -> None:
    progress.phase, progress.round, progress.failed_steps = "voting", number, {}
    progress.awaited = [agent.name for agent in flow.crew.agents]
    for proposal in progress.proposals.values():
        proposal.votes = 0
    drafts = tuple(proposal.draft for proposal in candidates)
    flow.emit(events.VoteOpened(task=task.name, round=number, drafts=drafts))
    for member in progress.awaited:
        flow.start(work.CastVote(task=task.name, agent=member, round=number, drafts=drafts))
