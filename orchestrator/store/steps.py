"""Queries on the steps of one run. The caller holds that run's lock for any that writes."""

from typing import Any

import sqlalchemy as sa

from orchestrator.store import trees
from orchestrator.store.tables import STEP_ENDINGS, RunRow, StepRow, runs, steps
from orchestrator.store.transaction import Transaction
from orchestrator.store.version import STORED_VERSION

_THIS_STEP = (steps.c.run_id == sa.bindparam("run")) & (steps.c.number == sa.bindparam("step"))
_FIND = sa.select(steps).where(_THIS_STEP)
_LOCK = _FIND.with_for_update()
_UNCLAIMED = sa.select(runs, steps).where(
    _THIS_STEP,
    runs.c.id == steps.c.run_id,
    steps.c.status == "ready",
    steps.c.epoch == 0,
    sa.literal_column(STORED_VERSION) == sa.bindparam("schema"),
)
_OF_RUN = sa.select(steps).where(steps.c.run_id == sa.bindparam("run")).order_by(steps.c.number)
_UNFINISHED = _OF_RUN.where(steps.c.status.not_in(STEP_ENDINGS))
_LAST_MADE_BEFORE = (
    sa.select(steps.c.number)
    .where(steps.c.run_id == sa.bindparam("run"), steps.c.made_at < sa.bindparam("event"))
    .order_by(steps.c.number.desc())
    .limit(1)
    .correlate(None)
    .scalar_subquery()
)
_MADE_SINCE = _OF_RUN.where(steps.c.number > sa.func.coalesce(_LAST_MADE_BEFORE, 0))
_BLANK = dict.fromkeys(steps.c.keys())


def create(tx: Transaction, **columns: Any) -> None:
    fresh = {"epoch": 0, "attempt": 1, "retries": 0, "losses": 0, "worked": 0, "since": tx.now}
    step = StepRow.of(_BLANK | fresh | columns)
    tx.insert(steps, [vars(step)])
    tx.steps[step.run_id, step.number] = step


def find(tx: Transaction, run_id: str, number: int) -> StepRow:
    return StepRow.read(tx.execute(_FIND, {"run": run_id, "step": number}))[0]


def unclaimed(
    tx: Transaction, run_id: str, number: int, schema: str | None
) -> tuple[RunRow, StepRow] | None:
    """A ready step that has never been claimed, with its run, if the tables are at this schema."""
    found = tx.execute(_UNCLAIMED, {"run": run_id, "step": number, "schema": schema}).first()
    if found is None:
        return None
    of_run, of_step = found[: len(runs.c)], found[len(runs.c) :]
    return (
        RunRow.of(dict(zip(runs.c.keys(), of_run, strict=True))),
        StepRow.of(dict(zip(steps.c.keys(), of_step, strict=True))),
    )


def lock(tx: Transaction, run_id: str, number: int) -> StepRow | None:
    key = run_id, number
    if key not in tx.steps and key in tx.cached_steps:
        tx.steps[key] = tx.cached_steps[key]
    elif key not in tx.steps:
        for step in StepRow.read(tx.execute(_LOCK, {"run": run_id, "step": number})):
            tx.steps[key] = step
    return StepRow.of(vars(tx.steps[key])) if key in tx.steps else None


def update(tx: Transaction, step: StepRow, **columns: Any) -> None:
    if columns.get("status", step.status) != step.status:
        columns["since"] = tx.now
    tx.update(steps, {"run_id": step.run_id, "number": step.number}, columns)
    vars(step).update(columns)
    key = step.run_id, step.number
    tx.steps[key] = StepRow.of(vars(tx.steps.get(key) or tx.cached_steps.get(key, step)) | columns)


def unfinished(tx: Transaction, run_id: str) -> list[StepRow]:
    return StepRow.read(tx.execute(_UNFINISHED, {"run": run_id}))


def claims_within(tx: Transaction, run: RunRow) -> set[tuple[str, int, int]]:
    """The run, number and epoch of each running step of a run and its descendants."""
    query = sa.select(steps.c.run_id, steps.c.number, steps.c.epoch).where(
        steps.c.status == "running", trees.is_within(run, steps.c.run_id)
    )
    return {(run_id, number, epoch) for run_id, number, epoch in tx.execute(query)}


def of_run(tx: Transaction, run_id: str) -> list[StepRow]:
    return StepRow.read(tx.execute(_OF_RUN, {"run": run_id}))


def made_since(tx: Transaction, run_id: str, event: int) -> list[StepRow]:
    """The steps made at an event or later. The index is walked from the end, as far as those go."""
    return StepRow.read(tx.execute(_MADE_SINCE, {"run": run_id, "event": event}))


def has_work(tx: Transaction, run_id: str, work: str) -> bool:
    found = sa.exists().where(steps.c.run_id == run_id, steps.c.work == work)
    return bool(tx.execute(sa.select(found)).scalar())


def first_queued(tx: Transaction, run_id: str) -> StepRow:
    query = sa.select(steps).where(steps.c.run_id == run_id, steps.c.status == "queued")
    return StepRow.read(tx.execute(query.order_by(steps.c.number).limit(1)))[0]
