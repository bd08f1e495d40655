"""Changing a tenant's limits, and letting the runs that they have held back go on."""

import contextlib
from collections.abc import Callable
from functools import partial

from orchestrator.core.errors import RunNotFound
from orchestrator.core.tenants import CAPPED, EVERY_TENANT, TenantLimits
from orchestrator.engine.run import controls, gate, tree_controls
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import gates, tenants
from orchestrator.store.transaction import Transaction

_RESUMED_AT_ONCE = 100
_TENANTS_AT_ONCE = 20

_Capped = dict[str, str | None]
"""The ids of capped runs, each with its root's if it is a child."""


def set_limits(engine: Engine, name: str, change: Callable[[TenantLimits], TenantLimits]) -> None:
    """`change` gets the tenant's own limits. Runs that the new ones allow go on at once."""

    def store(tx: Transaction) -> None:
        tenants.lock(tx, name)
        own = tenants.own_limits(tx, [name]).get(name) or TenantLimits()
        tenants.set_limits(tx, name, change(own))

    engine.database.write(store)
    if name != EVERY_TENANT:
        release_all(engine, name)
        return
    start: str | None = ""
    while start is not None:
        start = release_some(engine, start, release_all)


def release_all(engine: Engine, tenant: str) -> None:
    tried: set[str] = set()
    while fresh := set(release(engine, tenant)) - tried:  # some may have been capped again
        tried |= fresh


def release_some(
    engine: Engine, start: str, each: Callable[[Engine, str], object] | None = None
) -> str | None:
    """Release the runs of a few tenants from `start` on. Returns the next to start at, if any."""
    names = engine.database.read(lambda tx: gates.tenants_held(tx, start, _TENANTS_AT_ONCE))
    for name in names[:_TENANTS_AT_ONCE]:
        (each or release)(engine, name)
    return next(iter(names[_TENANTS_AT_ONCE:]), None)


def release(engine: Engine, tenant: str) -> list[str]:
    """Let some of the runs go on that the tenant's limits no longer hold. Returns their ids."""

    def look(tx: Transaction) -> tuple[TenantLimits, _Capped, bool]:
        limits = tenants.limits_of(tx, tenant)
        has_place = gate.free_places(tx, tenant, limits.max_running) > 0
        return limits, _affordable(tx, tenant, limits), has_place and gates.any_waiting(tx, tenant)

    limits, capped, may_call = engine.database.read(look)
    is_limited = limits.max_running is not None
    for run_id, root_id in capped.items():
        with contextlib.suppress(RunNotFound):
            if not (root_id and is_limited and engine.change(root_id, _line_up)):
                tree_controls.change(engine, run_id, partial(_resume_if_capped, limits))
    return [*capped, *(engine.call_next(tenant) if may_call else [])]


def _affordable(tx: Transaction, tenant: str, limits: TenantLimits) -> _Capped:
    if not (capped := gates.capped(tx, tenant, _RESUMED_AT_ONCE)):
        return {}
    used, _ = tenants.spent(tx, [tenant], limits.period_at(tx.now)[0])[tenant]
    return {} if limits.reached_by(tenant, used, tx.now) else capped


def _line_up(root: LockedRun) -> bool:
    """Have a paused tree wait for a place. Returns whether it does: the gate then frees it all."""
    if root.row.is_paused_below:
        root.send_to_the_gate()
        root.show_status("pending")
        root.wake()
    return root.live and root.row.gate is not None


def _resume_if_capped(limits: TenantLimits, run: LockedRun) -> None:
    """An operator's pause replaces the cause, and so stays in force."""
    if run.row.error_code == CAPPED and not run.row.is_paused_below:
        if limits.max_running is not None:  # or a month's backlog would all start at once
            run.send_to_the_gate()
        controls.go_on(run)
