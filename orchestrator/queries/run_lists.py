"""Reads for the console's lists. None of them loads a whole log."""

from dataclasses import dataclass
from datetime import datetime

from orchestrator.core.operations import RunSummary
from orchestrator.engine.run.engine import Engine
from orchestrator.queries import children, overview, tree_usage
from orchestrator.queries.activity import is_unserved
from orchestrator.store import runs, windows
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams.kinds import KINDS


@dataclass(frozen=True)
class Progress:
    unit: str
    done: int
    total: int | None = None


@dataclass(frozen=True)
class ListedRun:
    summary: RunSummary
    progress: Progress
    unserved: bool
    is_wide: bool
    """Whether it has too many descendants to add up. Its usage is then only an estimated cost."""


@dataclass(frozen=True)
class StoppedWorker:
    id: str
    queues: list[str]
    started_at: datetime
    stopped_at: datetime
    """For one that died, this is when its lease ran out."""


def listing(engine: Engine, tx: Transaction, rows: list[RunRow]) -> list[ListedRun]:
    made = progress(engine, tx, rows)
    used, wide = tree_usage.of_runs(tx, rows)
    return [
        ListedRun(summary, made[row.id], is_unserved(tx, row), row.id in wide)
        for row, summary in zip(rows, overview.summaries_with(tx, rows, used), strict=True)
    ]


def progress(engine: Engine, tx: Transaction, rows: list[RunRow]) -> dict[str, Progress]:
    teams = {row.id: engine.team(tx, row.definition) for row in rows}
    made = {}
    for name in {team.kind for team in teams.values()}:
        meter = KINDS[name].progress
        ids = [key for key, team in teams.items() if team.kind == name]
        if meter.number is None:
            done = windows.counts(tx, ids, meter.event.type)
        else:
            latest = windows.latest(tx, ids, meter.event.type)
            done = {key: meter.number(fact) for key, fact in latest.items()}
        for key in ids:
            made[key] = Progress(meter.unit, done.get(key, 0), meter.total(teams[key]))
    for row in rows:
        if KINDS[teams[row.id].kind].outputs_its_items:
            counts = children.counts(tx, row)
            made[row.id] = Progress("item", counts.get("completed", 0), sum(counts.values()))
    return made


def stopped_workers(tx: Transaction) -> list[StoppedWorker]:
    """Return the workers that stopped in the last hour, the latest first."""
    rows = windows.stopped_workers(tx, within=3600, limit=50)
    return [
        StoppedWorker(
            row.id, row.queues.split(","), runs.moment(row.started_at), runs.moment(row.alive_until)
        )
        for row in rows
    ]
