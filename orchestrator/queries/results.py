"""A run's `Result` and its ledger, built from what is stored."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar, cast

from orchestrator.core import jsontext
from orchestrator.core.definitions.budget import LedgerEntry, UnsettledCall
from orchestrator.core.definitions.model import Usage
from orchestrator.core.events import (
    Event,
    NestedStarted,
    StepLost,
    StepRetrying,
    event_at,
    start_of,
)
from orchestrator.core.log import Log
from orchestrator.core.requests import Request, RequestOpened
from orchestrator.core.result import ENDED, Result, Status
from orchestrator.core.state import state_after
from orchestrator.engine.run import budgets, reports
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.step.entries import key_of
from orchestrator.queries import children
from orchestrator.queries.waiting_on import waiting_on
from orchestrator.store import calls, notices, requests, run_rows, runs, steps, windows
from orchestrator.store.calls import arguments_text
from orchestrator.store.run_rows import RunRows
from orchestrator.store.tables import CallRow, RequestRow, RunRow
from orchestrator.store.transaction import DraftCannotRead, Transaction
from orchestrator.teams import views
from orchestrator.teams.kinds import KINDS

K = TypeVar("K")


def result_of(engine: Engine, tx: Transaction, run: RunRow) -> Result:
    # Not from the engine's cache: the caller may change what it is given.
    return _result(engine, tx, run, run_rows.read(tx, run))


def result_from_memory(engine: Engine, run: RunRow, rows: RunRows) -> Result | None:
    """The result, unless it has a part that takes other rows, such as a call in doubt."""
    try:
        return _result(engine, Transaction(None, run.updated_at), run, rows)
    except DraftCannotRead:
        return None


def _result(engine: Engine, tx: Transaction, run: RunRow, rows: RunRows) -> Result:
    team, log = engine.team(tx, run.definition), Log(rows.events)
    used = calls.usage_by_step(tx, run) if run.has_children else _own_usage_by_step(rows.calls)
    report = reports.report_of(team, log, rows.steps, used)
    if KINDS[team.kind].outputs_its_items and run.status == "completed":
        report["output"] = list(children.outputs(tx, run))
    ledger = _entries(tx, run, [*filter(calls.is_in_ledger, rows.calls)])
    metrics = {
        "steps": run.last_step,
        "retries": sum(event.type == StepRetrying.type for event in log),
        "takeovers": sum(event.type == StepLost.type for event in log),
        "seconds": round(run.updated_at - run.created_at, 3),
    }
    return Result(
        run_id=run.id,
        labels=rows.labels,
        tenant=run.tenant or None,
        conversation=start_of(log).conversation if run.conversation else None,
        forked_from=run.forked_from,
        parent_run_id=run.parent_id,
        children=children.counts(tx, run),
        status=cast(Status, run.status),
        waiting_on=waiting_on(tx, [run]).get(run.id),
        state=jsontext.plain(state_after(log).data),
        unsettled=_unsettled(tx, run) if any(call.in_doubt for call in rows.calls) else [],
        budget=budgets.budget_of_tree(tx, run),
        usage_by_agent=_usage_by("agent", ledger),
        usage_by_model=_usage_by("model", ledger),
        failed_calls=sum(map(calls.has_failed, rows.calls)),
        lost_calls=[entry for entry in ledger if entry.status == "lost"],
        requests=[*open_requests(tx, run, log), *requests_below(tx, run)],
        error=jsontext.decode(run.error or "null"),
        ended_at=runs.moment(run.updated_at) if run.status in ENDED else None,
        created_at=runs.moment(run.created_at),
        updated_at=runs.moment(run.updated_at),
        **report | {"metrics": metrics | report.get("metrics", {})},
    )


def _own_usage_by_step(rows: list[CallRow]) -> dict[int, Usage]:
    return _totals((call.step, calls.usage_of(call)) for call in rows if calls.has_used(call))


def _usage_by(field: str, ledger: list[LedgerEntry]) -> dict[str, Usage]:
    served = (entry for entry in ledger if entry.status == "served")
    return _totals((name, entry.usage) for entry in served if (name := getattr(entry, field)))


def _totals(parts: Iterable[tuple[K, Usage]]) -> dict[K, Usage]:
    groups = defaultdict(list)
    for key, usage in parts:
        groups[key].append(usage)
    return {key: Usage.total(group) for key, group in groups.items()}


def _unsettled(tx: Transaction, run: RunRow) -> list[UnsettledCall]:
    doubtful = calls.in_doubt(tx, run)
    theirs = runs.find_all(tx, {call.run_id for call in doubtful}) if doubtful else {}
    notices.as_ordered(tx, list(theirs.values()))
    going_on = [row.id for row in theirs.values() if row.status != "cancelled" or row.deliveries]
    in_hand = {(each, step.number) for each in going_on for step in steps.unfinished(tx, each)}
    return [
        unsettled_call(theirs[call.run_id], call)
        for call in doubtful
        if call.outcome or (call.run_id, call.step) not in in_hand
    ]


def unsettled_call(run: RunRow, call: CallRow) -> UnsettledCall:
    key, arguments = key_of(run.nonce, call.step, call.place), arguments_text(call.request)
    return UnsettledCall(tool=call.name, arguments=arguments, key=key, agent=call.agent)


def open_requests(tx: Transaction, run: RunRow, log: Log) -> list[Request]:
    rows = requests.of_run(tx, run.id, "open") if run.open_requests else []
    return [request_in(row, log) for row in rows]


def requests_below(tx: Transaction, run: RunRow) -> list[Request]:
    """The open requests of the run's descendants, oldest first."""
    found = requests.open_below(tx, run) if run.has_children else []
    return [request_in(row, events_for(tx, row.run_id, [opening])) for row, opening in found]


def events_for(tx: Transaction, run_id: str, openings: list[Event]) -> Log:
    """These openings of requests, with the other events that it takes to show them."""
    about = [e.data.about for e in openings if isinstance(e.data, RequestOpened) and e.data.about]
    needed = [*openings, *windows.numbered(tx, run_id, about)]
    if any(event.scope for event in needed):
        needed += windows.of_types(tx, run_id, [NestedStarted.type], upto=openings[-1].id)
    return Log(sorted(needed, key=lambda event: event.id))


def request_in(row: RequestRow, log: Log) -> Request:
    event = event_at(log, row.opened)
    opened = event.data
    assert isinstance(opened, RequestOpened)
    shown = f"\n\n{event_at(log, opened.about).data.text()}" if opened.about else ""
    asked = requests.request_of(row, event, views.path_of(log, event.scope))
    return asked.model_copy(update={"prompt": asked.prompt + shown})


def ledger_of(tx: Transaction, run: RunRow) -> list[LedgerEntry]:
    """Return an entry for each call of the run or a descendant that used a model, or may have."""
    return _entries(tx, run, calls.ledger(tx, run))


def _entries(tx: Transaction, run: RunRow, rows: list[CallRow]) -> list[LedgerEntry]:
    running = steps.claims_within(tx, run) if any(r.finished_at is None for r in rows) else set()

    def entry(call: CallRow) -> LedgerEntry:
        is_live = (call.run_id, call.step, call.epoch) in running and not call.failed
        return LedgerEntry(
            run_id=call.run_id,
            agent=call.agent,
            model=call.name if call.kind == "model" else None,
            status="served" if call.finished_at is not None else "in_flight" if is_live else "lost",
            step=call.step,
            usage=calls.usage_of(call),
            started_at=runs.moment(call.started_at),
        )

    return [entry(call) for call in rows]
