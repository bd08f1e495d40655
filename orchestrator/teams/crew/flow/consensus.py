"""Every member answers; then all vote. It takes more than half of all members to win."""

import random

from orchestrator.core import jsontext
from orchestrator.core.events import Event, StepFailed
from orchestrator.teams.crew import events, work
from orchestrator.teams.crew.flow.state import FlowContext, Job, Proposal
from orchestrator.teams.crew.task import Task

_FAILED = "CREW_CONSENSUS_FAILED"
_RUN_OFF = 2


def ask_everyone(flow: FlowContext, task: Task, job: Job) -> None:
    job.phase, job.proposals, job.cause = "proposing", {}, None
    job.awaited = [agent.name for agent in flow.crew.agents]
    for member in job.awaited:
        flow.start(work.DoTask(task=task.name, agent=member, refused=True))


def hear(flow: FlowContext, task: Task, job: Job, event: Event) -> Proposal | None:
    """Take in one member's answer, vote or failure. Returns the winner, once there is one."""
    match event.data:
        case events.TaskDrafted(agent=member, output=output):
            key = jsontext.digest(" ".join(output.split()) if isinstance(output, str) else output)
            proposal = job.proposals.setdefault(key, Proposal(draft=event.id, author=member))
            proposal.backers += 1
            # The first in the list speaks for equal answers, whoever happened to finish first.
            order = [agent.name for agent in flow.crew.agents]
            if member in order and proposal.author in order[order.index(member) :]:
                proposal.draft, proposal.author = event.id, member
        case events.VoteCast(agent=member, draft=draft):
            next(p for p in job.proposals.values() if p.draft == draft).votes += 1
        case StepFailed(agent=member, step=step, error=error):
            job.failed_steps[member], job.cause = step, error
        case _:
            return None
    job.awaited.remove(member)
    return None if job.awaited else _count(flow, task, job)


def vote_again(flow: FlowContext, task: Task, job: Job) -> None:
    # In the order of their digests, which gives away nothing about their authors.
    _open_vote(flow, task, job, 1, [job.proposals[key] for key in sorted(job.proposals)])


def _count(flow: FlowContext, task: Task, job: Job) -> Proposal | None:
    majority = len(flow.crew.agents) // 2 + 1
    ranked = [job.proposals[key] for key in sorted(job.proposals)]
    random.Random(f"{flow.state.seed}/{task.name}").shuffle(ranked)
    ranked.sort(key=lambda p: -(p.backers if job.phase == "proposing" else p.votes))
    if ranked and (ranked[0].backers if job.phase == "proposing" else ranked[0].votes) >= majority:
        job.failed_steps = {}
        return ranked[0]

    cause = f" The last failure: {job.cause.message}" if job.cause else ""
    if job.phase == "proposing" and sum(p.backers for p in ranked) < majority:
        flow.fail(task, _FAILED, f"too few members answered to make a majority.{cause}")
    elif job.phase == "proposing":
        vote_again(flow, task, job)
    elif job.round < _RUN_OFF:
        finalists = [job.proposals[key] for key in sorted(job.proposals)]
        _open_vote(flow, task, job, _RUN_OFF, [p for p in finalists if p in ranked[:2]])
    else:
        tally = f"{ranked[0].votes} to {ranked[1].votes}"
        flow.fail(task, _FAILED, f"the run-off went {tally}, and it takes {majority}.{cause}")
    return None


def _open_vote(
    flow: FlowContext, task: Task, job: Job, number: int, candidates: list[Proposal]
) -> None:
    job.phase, job.round, job.failed_steps = "voting", number, {}
    job.awaited = [agent.name for agent in flow.crew.agents]
    for proposal in job.proposals.values():
        proposal.votes = 0
    drafts = tuple(proposal.draft for proposal in candidates)
    flow.emit(events.VoteOpened(task=task.name, round=number, drafts=drafts))
    for member in job.awaited:
        flow.start(work.CastVote(task=task.name, agent=member, round=number, drafts=drafts))
