"""Queries across runs, for heartbeats and sweeps. None waits for a lock, so none can deadlock.

Those that change neither `woken_at` nor `due_at` leave a run's version alone. So no draft may rely
on what they write: leases, reservations, the time of sending, and whether a step is still parked.
"""

import functools
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.store import skip_scan
from orchestrator.store.notices import is_to_be_cancelled
from orchestrator.store.runs import new_version
from orchestrator.store.searches import live_workers
from orchestrator.store.tables import IS_CAPPED, runs, steps, workers
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import notices
from orchestrator.store.version import STORED_VERSION

REVOKED = 0.0
"""The lease of a step whose holder is known to be dead."""

ClaimKey = tuple[str, int, int]
"""A claim is identified by its run, step and epoch."""
OwnRuns = Collection[str] | None
"""The roots that an embedded process executes, or None for a worker, which serves all others."""
Lost = Mapping[tuple[str | None, int], float]
"""For a queue (or any) and a rank, the time before which unanswered messages count as lost."""


class Sent(NamedTuple):
    run_id: str
    step: int | None
    queue: str
    rank: int
    tenant: str


_STEP_KEY = sa.tuple_(steps.c.run_id, steps.c.number)


def has_status(status: str) -> sa.ColumnElement[bool]:
    # Inline, since a planner uses a partial index only if it can see the value.
    return steps.c.status == sa.literal_column(f"'{status}'")


_NOW: sa.BindParameter[float] = sa.bindparam("now")
_HAS_WORK_TO_SWEEP = sa.select(
    sa.exists().where(has_status("ready"))
    | sa.exists().where(has_status("parked"), steps.c.due_at <= _NOW)
    | sa.exists().where(has_status("running"), steps.c.lease_until <= _NOW)
    | sa.exists(sa.select(notices.c.run_id))
    | sa.exists().where(runs.c.woken_at.is_not(None))
    | skip_scan.has_any(runs, [runs.c.gate == sa.literal_column("'waiting'")])
    | skip_scan.has_any(runs, [sa.literal_column(f"({IS_CAPPED})")])
    | sa.exists().where(runs.c.due_at.is_not(None), runs.c.due_at <= _NOW)
)


def has_work_to_sweep(tx: Transaction) -> bool:
    """Whether a sweep could find anything. This one query is all that an idle sweep costs."""
    return bool(tx.execute(_HAS_WORK_TO_SWEEP, {"now": tx.now}).scalar())


def renew(tx: Transaction, worker: str, tokens: Collection[str], until: float) -> set[ClaimKey]:
    """Extend the leases of the slots with these tokens, and return the claims that they have.

    A slot may have a claim that it doesn't know of yet, if the acknowledgement was lost.
    """
    if not tokens:
        return set()
    claim = (steps.c.run_id, steps.c.number, steps.c.epoch)
    mine = has_status("running") & (steps.c.worker == worker)
    _update_steps(tx, mine & steps.c.claim_token.in_(list(tokens)), None, lease_until=until)
    # An order to cancel can't wait its turn in a queue, since this step may hold the only slot.
    is_wanted = steps.c.delivery | ~is_to_be_cancelled(steps.c.run_id)
    kept = tx.execute(sa.select(*claim).where(mine, is_wanted))
    return {(run, step, epoch) for run, step, epoch in kept}


def revoke(tx: Transaction, process: str) -> None:
    """Give up all that a dead process held, except for rows that are locked."""
    _update_steps(tx, _is_held_by(process), None, lease_until=REVOKED)
    _update_runs(tx, runs.c.attended_by == process, None, attended_by=None, attended_until=0)


def newest_lease(tx: Transaction, process: str) -> float:
    """When the last of a process's leases ends, or `REVOKED` if it has none."""
    query = sa.select(sa.func.max(steps.c.lease_until)).where(_is_held_by(process))
    return tx.execute(query).scalar() or REVOKED


def process_name(worker: str, tag: str) -> str:
    """The name of one of a worker's processes. The tokens of its claims begin with its tag."""
    return f"{worker}@{tag}"


def worker_of(process: str) -> str:
    return process.partition("@")[0]


def _is_held_by(process: str) -> sa.ColumnElement[bool]:
    """An embedded process goes by its worker's id alone."""
    worker, _, tag = process.partition("@")
    has_tag = steps.c.claim_token.startswith(tag, autoescape=True) if tag else sa.true()
    return has_status("running") & (steps.c.worker == worker) & has_tag


def expired(tx: Transaction, own_runs: OwnRuns, before: float, limit: int) -> list[tuple[str, int]]:
    query = sa.select(steps.c.run_id, steps.c.number).where(
        has_status("running"), steps.c.lease_until <= before, _steps_in(tx, own_runs)
    )
    query = query.order_by(steps.c.lease_until, steps.c.run_id, steps.c.number).limit(limit)
    return [(run, step) for run, step in tx.execute(query)]


def wake_due_steps(tx: Transaction, own_runs: OwnRuns, limit: int) -> list[Sent]:
    due = has_status("parked") & (steps.c.due_at <= tx.now) & _steps_in(tx, own_runs)
    return _update_steps(tx, due, limit, status="ready", due_at=None, sent_at=tx.now, since=tx.now)


def resend_steps(tx: Transaction, own_runs: OwnRuns, lost: Lost, limit: int) -> list[Sent]:
    stale = has_status("ready") & _is_lost(steps, steps.c.sent_at, lost, own_runs)
    return _update_steps(tx, stale & _steps_in(tx, own_runs), limit, sent_at=tx.now)


def rewake_runs(tx: Transaction, own_runs: OwnRuns, lost: Lost, limit: int) -> list[Sent]:
    stale = runs.c.woken_at.is_not(None) & _is_lost(runs, runs.c.woken_at, lost, own_runs)
    own = _runs_in(tx, own_runs)
    return _update_runs(tx, stale & own, limit, woken_at=tx.now, version=new_version())


def wake_due_runs(tx: Transaction, own_runs: OwnRuns, limit: int) -> list[Sent]:
    due = runs.c.due_at.is_not(None) & (runs.c.due_at <= tx.now) & _runs_in(tx, own_runs)
    woken = {"woken_at": tx.now, "progressed_at": tx.now, "due_at": None}
    return _update_runs(tx, due, limit, **woken, version=new_version())


def resend_notices(tx: Transaction, own_runs: OwnRuns, lost: Lost, limit: int) -> list[Sent]:
    own = sa.exists().where(runs.c.id == notices.c.run_id, _runs_in(tx, own_runs))
    query = sa.select(notices.c.run_id, *notices.c["token", "queue", "rank", "tenant"])
    query = query.where(_is_lost(notices, notices.c.sent_at, lost, own_runs), own)
    first = query.order_by(notices.c.rank, notices.c.sent_at).limit(limit)
    if found := tx.execute(first.with_for_update(skip_locked=True)).all():
        chosen = sa.tuple_(notices.c.run_id, notices.c.token).in_([row[:2] for row in found])
        tx.execute(sa.update(notices).where(chosen).values(sent_at=tx.now))
    return list(dict.fromkeys(Sent(run_id, None, *where) for run_id, _, *where in found))


def _is_lost(
    table: sa.Table, sent_at: sa.Column[Any], lost: Lost, own_runs: OwnRuns
) -> sa.ColumnElement[bool]:
    """An embedded process has room for all of its own. For a worker, the unsent wait their turn."""
    was_sent = sent_at > sa.literal_column("0") if own_runs is None else sa.true()
    lanes = (
        (table.c.rank == rank)
        & was_sent
        & (sent_at < before)
        & (sa.true() if queue is None else table.c.queue == queue)
        for (queue, rank), before in lost.items()
    )
    return sa.or_(sa.false(), *lanes)


def paused_for(tx: Transaction, code: str, since: float) -> list[str]:
    """The runs that workers may execute, that are paused with this error and changed since then."""
    query = sa.select(runs.c.id).where(
        runs.c.error_code == code, runs.c.status == "paused", ~runs.c.local
    )
    query = query.where(runs.c.updated_at >= since).order_by(runs.c.rank, runs.c.created_at)
    return list(tx.execute(query).scalars())


def reserve_runs(tx: Transaction, run_ids: Collection[str], worker: str, until: float) -> None:
    """Keep these runs for one embedded process, so that workers leave them alone until then."""
    if run_ids:
        chosen = runs.c.id.in_(list(run_ids))
        _update_runs(tx, chosen, len(run_ids), attended_by=worker, attended_until=until)


def announce(
    tx: Transaction, worker: str, until: float, queues: Collection[str], slots: int
) -> bool:
    """Extend a worker's life. Returns whether the database had not heard of it."""
    if tx.update_counted(workers, {"id": worker}, {"alive_until": until}):
        return False
    about = {"queues": ",".join(queues), "slots": slots, "started_at": tx.now}
    about["schema_version"] = tx.execute(sa.text(f"SELECT {STORED_VERSION}")).scalar()
    return tx.insert_if_new(workers, {"id": worker, "alive_until": until, **about})


def retire(tx: Transaction, worker: str) -> None:
    """Mark this worker as stopped, and forget any that stopped over a day ago."""
    tx.execute(sa.update(workers).where(workers.c.id == worker).values(alive_until=tx.now))
    gone = workers.c.alive_until < tx.now - 86400
    found = sa.select(workers.c.id).where(gone).with_for_update(skip_locked=True)
    tx.execute(sa.delete(workers).where(workers.c.id.in_(found)))


def serving(tx: Transaction, queue: str) -> set[str]:
    """The live workers of a queue."""
    return {worker.id for worker in live_workers(tx) if queue in worker.queues.split(",")}


def _runs_in(tx: Transaction, own_runs: OwnRuns) -> sa.ColumnElement[bool]:
    if own_runs is not None:
        return runs.c.id.in_(list(own_runs)) | runs.c.root_id.in_(list(own_runs))
    return is_for_workers(tx.now)


def is_for_workers(now: float | sa.BindParameter[float]) -> sa.ColumnElement[bool]:
    """Whether a run is neither local nor reserved for an embedded process."""
    return ~runs.c.local & (runs.c.attended_until <= now) & (_root_reserved_until() <= now)


@functools.cache  # an alias copies each of its table's columns
def _root_reserved_until() -> sa.ColumnElement[float]:
    root = runs.alias()
    until = sa.select(root.c.attended_until).where(root.c.id == runs.c.root_id).correlate(runs)
    return sa.func.coalesce(until.scalar_subquery(), sa.literal_column("0"))


def _steps_in(tx: Transaction, own_runs: OwnRuns) -> sa.ColumnElement[bool]:
    return sa.exists().where(runs.c.id == steps.c.run_id, _runs_in(tx, own_runs))


def _update_steps(
    tx: Transaction, condition: sa.ColumnElement[bool], limit: int | None, **columns: Any
) -> list[Sent]:
    query = sa.select(*steps.c["run_id", "number", "queue", "rank", "tenant"]).where(condition)
    order = (steps.c.rank, steps.c.sent_at, steps.c.run_id, steps.c.number)
    first = query.order_by(*order).limit(limit)
    if found := [Sent(*row) for row in tx.execute(first.with_for_update(skip_locked=True))]:
        keys = [(sent.run_id, sent.step) for sent in found]
        tx.execute(sa.update(steps).where(_STEP_KEY.in_(keys)).values(**columns))
    return found


def _update_runs(
    tx: Transaction, condition: sa.ColumnElement[bool], limit: int | None, **columns: Any
) -> list[Sent]:
    query = sa.select(runs.c.id, sa.null(), *runs.c["queue", "rank", "tenant"]).where(condition)
    first = query.order_by(runs.c.rank, runs.c.woken_at, runs.c.created_at).limit(limit)
    locked = first.with_for_update(skip_locked=True, key_share=True)
    if found := [Sent(*row) for row in tx.execute(locked)]:
        chosen = runs.c.id.in_([sent.run_id for sent in found])
        tx.execute(sa.update(runs).where(chosen).values(**columns))
    return found
