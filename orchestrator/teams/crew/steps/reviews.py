"""Reviewing a draft, and voting on several."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from orchestrator.agents.briefs import Brief
from orchestrator.agents.loop import consult, respond
from orchestrator.core import jsontext
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.tool import is_once
from orchestrator.core.errors import Unreadable
from orchestrator.core.events import Fact
from orchestrator.core.step import Step
from orchestrator.teams.crew import events, work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.options import Review, ReviewDecision, Verdict
from orchestrator.teams.crew.steps import prompts
from orchestrator.teams.crew.steps.situation import TaskSituation
from orchestrator.teams.crew.verdicts import read_verdict


def submit_review(
    decision: ReviewDecision, feedback: str = "", score: float | None = None
) -> Verdict:
    """Give your verdict on the draft.

    Args:
        decision: needs_revision sends it back; rejected ends the task; escalate takes it over.
        feedback: What must change.
        score: Its quality, from 0 to 1.
    """
    return Verdict(decision, feedback, score)


def cast_vote(choice: int, reason: str = "") -> tuple[int, str]:
    """Vote for the best candidate.

    Args:
        choice: The candidate's number.
        reason: Why it is the best.
    """
    return choice, reason


def review(crew: Crew, job: work.ReviewDraft, step: Step) -> list[Fact]:
    situation = TaskSituation(crew, job.task, step)
    rules = (crew.review_of(situation.task) or Review()).filled(situation.inputs)
    strategy = rules.strategy
    draft, earlier = events.draft_at(step.log, job.draft), situation.last(events.ReviewCompleted)
    reviewer = next((m for m in crew.members if m.name == job.agent), None) or Agent(job.agent)
    if not strategy:  # a reviewer may look things up, but not act
        servers = tuple(server for server in reviewer.mcp if not server.once)
        harmless = tuple(tool for tool in reviewer.tools if not is_once(step.resolve(tool)))
        reviewer = reviewer.model_copy(update={"tools": harmless, "mcp": servers})
    site = situation.site(reviewer, purpose="review", draft=jsontext.plain(draft.output))
    site = replace(site, may_act=bool(strategy))
    brief = Brief(
        read=_read_verdict,
        exits=[submit_review],
        tool_model=crew.function_calling_model,
        dry_answer=lambda: '{"decision": "approved", "feedback": "[echo]"}',
    )

    if strategy:
        offered = site.details["draft"], site.details["task"], site.agent
        verdict = consult(site, brief, strategy, *offered).value
    else:
        prompt = prompts.sections(
            _as_its_author_saw_it(situation),
            earlier and earlier.feedback and f"Feedback on the draft before: {earlier.feedback}",
            f"The draft to review:\n{draft.text()}",
            rules.criteria and f"The rules that it must meet:\n{rules.criteria}",
            f"Judge whether the draft {'meets every rule' if rules.criteria else 'does the task'}, "
            "and call submit_review.",
        )
        verdict = respond(site, [situation.message(prompt)], brief).value
    if rules.criteria and verdict.decision != "approved":  # escalated work would go unchecked
        verdict = replace(verdict, decision="needs_revision")
    return situation.checkpoint(
        events.ReviewCompleted(task=job.task, reviewer=job.agent, **vars(verdict))
    )


def vote(crew: Crew, job: work.CastVote, step: Step) -> list[Fact]:
    situation = TaskSituation(crew, job.task, step)
    drafts = [events.draft_at(step.log, draft) for draft in job.drafts]
    texts = [draft.text() for draft in drafts]
    voter = crew.agent(job.agent).without_tools()
    site = replace(situation.site(voter, purpose="vote"), may_act=False)

    if crew.vote:
        candidates = jsontext.plain([draft.output for draft in drafts])
        brief = Brief(read=lambda index: (_checked(index, range(len(drafts))), ""))
        task = site.details["task"]
        index, reason = consult(site, brief, crew.vote, task, candidates, site.agent).value
    else:
        prompt = prompts.sections(
            _as_its_author_saw_it(situation),
            *(f"Candidate {number}:\n{text}" for number, text in enumerate(texts, 1)),
            "Call cast_vote with the number of the candidate that does the task best.",
        )
        read = partial(_read_vote, candidates=texts, by_policy=voter.has_plain_policy)
        brief = Brief(
            "", read, [cast_vote], crew.function_calling_model, dry_answer=lambda: "Candidate 1"
        )
        index, reason = respond(site, [situation.message(prompt)], brief).value
    cast = events.VoteCast(
        task=job.task, agent=job.agent, round=job.round, draft=job.drafts[index], reason=reason
    )
    return situation.checkpoint(cast)


def _as_its_author_saw_it(situation: TaskSituation) -> str:
    return prompts.sections(
        prompts.request(situation.request),
        prompts.outputs(situation.fitted_outputs()),
        prompts.task_text(situation.task, "The task"),
    )


def _read_verdict(answer: Any) -> Verdict:
    try:
        return read_verdict(answer)
    except ValueError as error:
        raise Unreadable(str(error)) from error


def _read_vote(said: Any, candidates: list[str], by_policy: bool) -> tuple[int, str]:
    """A candidate's number as the prompt gave it, or its very text."""
    choice, reason = said if isinstance(said, tuple) else (said, "")
    numbers = range(1, len(candidates) + 1)
    digits = isinstance(choice, str) and re.fullmatch(
        r"(?i)\W*(?:candidate\W*)?(\d{1,9})\W*", choice
    )
    number = int(digits[1]) if digits else choice
    if choice not in candidates:
        return _checked(number, numbers) - 1, reason
    index = candidates.index(choice)
    if not by_policy and number in numbers and number != index + 1:
        raise Unreadable("that is one candidate's number and another's text. Call cast_vote.")
    return index, reason


def _checked(choice: Any, valid: range) -> int:
    if not isinstance(choice, int) or isinstance(choice, bool) or choice not in valid:
        raise Unreadable(f"vote with a number from {valid[0]} to {valid[-1]}.")
    return choice
