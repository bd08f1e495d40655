"""Queries on the runs that their tenant's limits hold back, and on those that are at work.

Each condition is written as its partial index has it, so that the planner uses that.
"""

from collections.abc import Collection

import sqlalchemy as sa

from orchestrator.core.tenants import EVERY_TENANT
from orchestrator.store import skip_scan
from orchestrator.store.runs import new_version
from orchestrator.store.tables import AT_WORK, IS_CAPPED, RunRow, runs
from orchestrator.store.tenant_tables import tenants
from orchestrator.store.transaction import Transaction
from orchestrator.store.upkeep import Sent

CALL_SECONDS = 10.0
"""A place is kept this long for a run that was called. No process may be left to bring it."""

_OF_TENANT = runs.c.tenant == sa.bindparam("tenant")
# Untyped, or SQLite would get `(…) = 1` and miss the index.
_AT_WORK: sa.ColumnElement[bool] = sa.literal_column(f"({AT_WORK})")
_WAITING = runs.c.gate == sa.literal_column("'waiting'")
_CALLED = runs.c.gate == sa.literal_column("'called'")
_CAPPED: sa.ColumnElement[bool] = sa.literal_column(f"({IS_CAPPED})")
_ORDER = (runs.c.rank, runs.c.created_at, runs.c.id)
_HAS_TENANT = runs.c.tenant != sa.literal_column("''")
_ANY_WAITING = sa.select(runs.c.id).where(_OF_TENANT, _WAITING).order_by(*_ORDER).limit(1)
_IS_LIMITED = sa.select(
    sa.exists().where(
        tenants.c.name.in_([sa.bindparam("tenant"), EVERY_TENANT]),
        tenants.c.max_running.is_not(None),
    )
)
_ROOT = runs.alias()
_ROOT_IN_LINE = (
    sa.select(_ROOT.c.gate)
    .where(_ROOT.c.id == runs.c.root_id, _ROOT.c.status == "pending")
    .scalar_subquery()
)
_ALL = 2**30
_NAMES = sa.select(tenants.c.name.label("tenant")).subquery()
_ALL_TENANTS = skip_scan.tenants_in((runs, [_HAS_TENANT]), (_NAMES, []))
_HELD_TENANTS = skip_scan.tenants_in((runs, [_WAITING]), (runs, [_CAPPED]))


def _count(*conditions: sa.ColumnElement[bool]) -> sa.ScalarSelect[int]:
    """It stops at `:most`, so its cost follows the limit and not the backlog."""
    found = sa.select(runs.c.id).where(_OF_TENANT, *conditions).limit(sa.bindparam("most"))
    return sa.select(sa.func.count()).select_from(found.subquery()).scalar_subquery()


_OTHER = runs.c.id != sa.bindparam("run")
_IS_AHEAD = sa.tuple_(*_ORDER) < sa.tuple_(*map(sa.bindparam, ("rank", "created_at", "run")))
_TAKEN = sa.select(
    _count(_AT_WORK, _OTHER),
    _count(_CALLED, runs.c.called_at > sa.bindparam("since"), _OTHER),
    _count(_WAITING, _IS_AHEAD),
)


def places_taken(
    tx: Transaction, tenant: str, most: int, run: RunRow | None = None
) -> tuple[int, int, int]:
    """How many other roots are at work, have been called, and wait ahead of `run`."""
    place = {"run": "", "rank": -1, "created_at": 0}
    if run is not None:
        place = {"run": run.id, "rank": run.rank, "created_at": run.created_at}
    given = {"tenant": tenant, "most": most, "since": tx.now - CALL_SECONDS, **place}
    at_work, called, ahead = tx.execute(_TAKEN, given).one()
    return at_work, called, ahead


def call_waiting(tx: Transaction, tenant: str, most: int) -> list[Sent]:
    """Wake the coordinators of the first runs that wait at the gate."""
    query = sa.select(runs.c.id, sa.null(), runs.c.queue, runs.c.rank, runs.c.tenant)
    first = query.where(_OF_TENANT, _WAITING).order_by(*_ORDER).limit(most)
    locked = first.with_for_update(skip_locked=True, key_share=True)
    if found := [Sent(*row) for row in tx.execute(locked, {"tenant": tenant})]:
        called = {
            "gate": "called",
            "called_at": tx.now,
            "woken_at": tx.now,
            "progressed_at": tx.now,
        }
        chosen = runs.c.id.in_([sent.run_id for sent in found])
        tx.execute(sa.update(runs).where(chosen).values(**called, version=new_version()))
    return found


def any_waiting(tx: Transaction, tenant: str) -> bool:
    return bool(tx.execute(_ANY_WAITING, {"tenant": tenant}).scalar())


def may_have_waiting(tx: Transaction, tenant: str) -> bool:
    """Whether a limit applies, in which case a run may be on its way into the line."""
    return bool(tx.execute(_IS_LIMITED, {"tenant": tenant}).scalar())


def capped(tx: Transaction, tenant: str, most: int) -> dict[str, str | None]:
    """The first runs that the budget has paused, and their roots. Trees in line are left out."""
    query = sa.select(runs.c.id, runs.c.root_id).where(_OF_TENANT, _CAPPED, _ROOT_IN_LINE.is_(None))
    return dict(tx.execute(query.order_by(*_ORDER).limit(most), {"tenant": tenant}).all())


def tenants_after(tx: Transaction, after: str, limit: int | None) -> list[str]:
    """The tenants that have runs or a row of their own."""
    most = _ALL if limit is None else limit + 1
    found = tx.execute(_ALL_TENANTS, {"start": after, "most": most}).scalars()
    return [name for name in found if name not in (after, EVERY_TENANT)][:limit]


def tenants_held(tx: Transaction, start: str, most: int) -> list[str]:
    """The tenants from `start` on that have runs at the gate, or capped runs. One more may come."""
    return list(tx.execute(_HELD_TENANTS, {"start": start, "most": most}).scalars())


def counts(tx: Transaction, names: Collection[str]) -> dict[str, dict[str, int]]:
    """For each tenant, the number of its roots that are pending or at work, and of capped runs."""
    is_pending = (runs.c.status == "pending") & runs.c.parent_id.is_(None)
    found: dict[str, dict[str, int]] = {name: {} for name in names}
    for what, condition in (("pending", is_pending), ("running", _AT_WORK), ("capped", _CAPPED)):
        query = sa.select(runs.c.tenant, sa.func.count()).where(
            condition, _HAS_TENANT, runs.c.tenant.in_(list(names))
        )
        for name, count in tx.execute(query.group_by(runs.c.tenant)):
            found[name][what] = count
    return found


def totals(tx: Transaction) -> tuple[int, int]:
    """Over all tenants: how many runs wait at the gate, and how many are capped."""
    each = (sa.select(sa.func.count()).select_from(runs).where(it) for it in (_WAITING, _CAPPED))
    waiting, capped = tx.execute(sa.select(*(count.scalar_subquery() for count in each))).one()
    return waiting, capped
