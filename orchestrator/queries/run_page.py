"""One run as the console shows it: a window on its log, and what goes with that."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from orchestrator.core.definitions.budget import Budget
from orchestrator.core.definitions.model import Usage
from orchestrator.core.definitions.team import Team
from orchestrator.core.events import (
    CallReportedLate,
    ClaimEnded,
    Event,
    StepFailed,
    StepLost,
    StepRetrying,
)
from orchestrator.core.file_refs import FileRef
from orchestrator.core.kind import Record
from orchestrator.core.log import Log
from orchestrator.core.operations import RunSummary
from orchestrator.core.result import TaskResult
from orchestrator.engine.run import budgets, reports
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import work_of
from orchestrator.queries import (
    ancestry,
    child_pages,
    children,
    excerpts,
    journal,
    run_lists,
    tree_requests,
    waits,
)
from orchestrator.queries.activity import Activity, activity_of, is_unattended
from orchestrator.store import accounts, calls, files, presence, runs, steps, windows
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams.kinds import KINDS
from orchestrator.teams.scopes import ROOT
from orchestrator.teams.workflow.definition import Workflow
from orchestrator.teams.workflow.events import WorkflowReturned

_STEPS = 150
_FILES = 24
_LAST_EVENTS = 50
_REQUESTS_BELOW = 5
_ITEMS_IN_AN_OUTPUT = 100
_SETBACKS = {StepRetrying.type: "retried", StepLost.type: "lost", StepFailed.type: "failed"}


@dataclass(frozen=True)
class ClaimSpan:
    """The stretch of time for which one worker had claimed one step."""

    step: int
    who: str
    worker: str
    start: datetime
    end: datetime
    outcome: str


@dataclass(frozen=True)
class RunView:
    summary: RunSummary
    team: Team
    progress: run_lists.Progress
    activity: Activity
    abandoned: dict[int, str]
    """The steps that are stored as running though their worker is dead, with that worker."""
    is_local: bool
    forked_from: str | None
    budget: Budget | None
    spent: dict[str, float]
    output: Any
    is_output_cut: bool
    """Whether the output is only that of a batch's first items."""
    late_reports: list[Event]
    """Reports of `once` calls that took effect after a person or a deadline had settled them."""
    requests: list[tree_requests.TreeRequest]
    """Its own, and then the oldest few of its descendants'."""
    has_more_requests: bool
    transcript: excerpts.Excerpt
    journal: journal.JournalPage | None
    """A workflow's calls, which its transcript then leaves out."""
    untaken: waits.Untaken
    is_unattended: bool
    spans: list[ClaimSpan]
    tasks: dict[str, TaskResult]
    usage_by_agent: dict[str, Usage] | None
    """None if it has too many descendants to add up. Its usage is then only an estimated cost."""
    is_batch: bool
    children: child_pages.ChildPage | None
    tree: ancestry.Ancestry | None
    why_not_resumable: str | None
    files: list[FileRef]
    """Its first few, and one more if there are more."""


def inspect(
    engine: Engine,
    tx: Transaction,
    row: RunRow,
    window: excerpts.Window,
    last_call: int | None,
    wanted: child_pages.Selection,
) -> RunView:
    team = engine.team(tx, row.definition)
    has_journal = isinstance(team, Workflow)
    shown = excerpts.excerpt(tx, row, window, with_calls=not has_journal)
    report, abandoned = _report(tx, row, team), _abandoned(engine, tx, row)
    [listed], is_batch = run_lists.listing(engine, tx, [row]), KINDS[team.kind].outputs_its_items
    gives_items = is_batch and row.status == "completed"
    if gives_items:
        report["output"] = [item.output for item in children.in_order(tx, row, _ITEMS_IN_AN_OUTPUT)]
    below = tree_requests.below(engine, tx, row, _REQUESTS_BELOW + 1)
    return RunView(
        summary=listed.summary,
        team=team,
        progress=listed.progress,
        activity=activity_of(tx, row, listed.summary.usage),
        abandoned=abandoned,
        is_local=row.local,
        forked_from=row.forked_from,
        budget=budgets.budget_of_tree(tx, row),
        spent=_spent(tx, row) if row.error_code == "BUDGET_EXCEEDED" else {},
        output=report.get("output"),
        is_output_cut=gives_items and listed.progress.done > _ITEMS_IN_AN_OUTPUT,
        late_reports=windows.of_types(tx, row.id, [CallReportedLate.type], upto=row.last_event),
        requests=[*tree_requests.own(engine, tx, row), *below[:_REQUESTS_BELOW]],
        has_more_requests=len(below) > _REQUESTS_BELOW,
        transcript=shown,
        journal=journal.page(tx, row, last_call, abandoned) if has_journal else None,
        untaken=waits.untaken(tx, row),
        is_unattended=is_unattended(tx, row),
        spans=_spans(tx, row, shown, abandoned),
        tasks=report.get("tasks", {}),
        usage_by_agent=None if listed.is_wide else calls.usage_by_agent(tx, row),
        is_batch=is_batch,
        children=child_pages.page(tx, row, wanted) if row.has_children else None,
        tree=ancestry.of(tx, row),
        why_not_resumable=ancestry.why_not_resumable(tx, row),
        files=files.of_run(tx, row.id, limit=_FILES + 1),
    )


def whole_output(engine: Engine, tx: Transaction, row: RunRow) -> Any:
    team = engine.team(tx, row.definition)
    if KINDS[team.kind].outputs_its_items and row.status == "completed":
        return list(children.outputs(tx, row))
    return _report(tx, row, team).get("output")


def spent_limits(tx: Transaction, row: RunRow, change: Budget | None) -> dict[str, float]:
    """Return the amount used of each limit that would stop the run again after this change."""
    budget = budgets.budget_of_tree(tx, row)
    if budget is None or row.error_code != "BUDGET_EXCEEDED":
        return {}
    limits, used = budget.changed_by(change) if change else budget, _spent(tx, row)
    return {name: used[name] for name, most in limits if most is not None and used[name] >= most}


def _spent(tx: Transaction, row: RunRow) -> dict[str, float]:
    used = budgets.usage_in(accounts.look_up(tx, row)[1])
    return {"usd": used.cost_usd or 0, "tokens": used.input_tokens, "model_calls": used.model_calls}


def _abandoned(engine: Engine, tx: Transaction, row: RunRow) -> dict[int, str]:
    return {
        step.number: step.worker
        for step in steps.unfinished(tx, row.id)
        if step.status == "running" and step.worker
        if (step.lease_until or 0) <= tx.now or presence.is_dead(engine.database, step.worker)
    }


def _spans(
    tx: Transaction, row: RunRow, shown: excerpts.Excerpt, abandoned: dict[int, str]
) -> list[ClaimSpan]:
    """Return the claims in the window. A step's row has its last, and the log has failed ones."""
    spans: dict[tuple[int, datetime], ClaimSpan] = {}
    for step in windows.steps_during(tx, row.id, shown.since + 1, shown.upto, _STEPS):
        if step.claimed_at and step.worker:
            who, start = work_of(step).who, runs.moment(step.claimed_at)
            outcome, until = step.status, tx.now if step.status == "running" else step.since
            if step.number in abandoned:
                outcome, until = "lost", max(min(step.lease_until or 0, tx.now), step.claimed_at)
            end = runs.moment(until)
            spans[step.number, start] = ClaimSpan(
                step.number, who, step.worker, start, end, outcome
            )
    bounds = {"after": shown.since, "upto": shown.upto, "last": _STEPS}
    for event in windows.of_types(tx, row.id, _SETBACKS, **bounds):
        fact = event.data
        if isinstance(fact, ClaimEnded) and (began := fact.claimed_at):
            outcome = _SETBACKS[event.type]
            spans[fact.step, began] = ClaimSpan(
                fact.step, fact.who, fact.worker, began, event.time, outcome
            )
    return sorted(spans.values(), key=lambda span: (span.start, span.step))


def _report(tx: Transaction, row: RunRow, team: Team) -> dict[str, Any]:
    """Return the team's report, from as little of the log as gives its output and its tasks."""
    if isinstance(team, Workflow):  # its log has an event for each of its calls
        if row.status != "completed":
            return {}
        ends = windows.of_types(tx, row.id, [WorkflowReturned.type], upto=row.last_event, last=1)
        assert isinstance(ends[0].data, WorkflowReturned)
        return {"output": ends[0].data.output}
    report = KINDS[team.kind].report
    if not team.has_transcript:  # a chat nested in it may be of any length, and isn't needed
        records = reports.records_of(windows.steps_of_scope(tx, row.id, ROOT), used={})
        return report(team, Record(Log(windows.of_scope(tx, row.id, ROOT)), records, []))
    if row.status != "completed":
        return {}
    start, last = runs.event(tx, row.id, 1), _LAST_EVENTS
    while True:  # a conversation's output is its last reply, which is seldom far from the end
        tail = [event for event in windows.of_scope(tx, row.id, ROOT, last) if event.id > 1]
        output = report(team, Record(Log([start, *tail]), [], []))["output"]
        if output is not None or len(tail) < last:
            return {"output": output}
        last *= 4
