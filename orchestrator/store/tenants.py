"""Queries on tenants' limits, and on what they have spent."""

from collections.abc import Collection, Mapping
from typing import cast

import sqlalchemy as sa

from orchestrator.core import jsontext
from orchestrator.core.definitions.budget import Budget
from orchestrator.core.definitions.model import Usage
from orchestrator.core.tenants import DAY, EVERY_TENANT, Period, TenantLimits
from orchestrator.store.accounts import Spending
from orchestrator.store.tables import CallRow
from orchestrator.store.tenant_tables import TenantRow, tenant_days, tenants, unmetered
from orchestrator.store.transaction import Transaction

_AMOUNTS = ("model_calls", "input_tokens", "output_tokens", "cost_usd", "reports")
_LIMITS = ("max_running", "budget", "per")
_DEFAULT = tenants.alias()
_LOCK = (
    sa.select(*(table.c[name] for table in (tenants, _DEFAULT) for name in _LIMITS))
    .select_from(tenants.outerjoin(_DEFAULT, _DEFAULT.c.name == EVERY_TENANT))
    .where(tenants.c.name == sa.bindparam("tenant"))
    .with_for_update(of=tenants, key_share=True)
)
_NAMES: sa.BindParameter[str] = sa.bindparam("names", expanding=True)
_FIND = sa.select(tenants).where(tenants.c.name.in_(_NAMES))
_SUMS = (
    sa.select(tenant_days.c.tenant, *(sa.func.sum(tenant_days.c[name]) for name in _AMOUNTS))
    .where(tenant_days.c.tenant.in_(_NAMES), tenant_days.c.day >= sa.bindparam("first"))
    .group_by(tenant_days.c.tenant)
)
_ADD = (
    sa.update(tenant_days)
    .where(tenant_days.c.tenant == sa.bindparam("of"), tenant_days.c.day == sa.bindparam("on"))
    .values({name: tenant_days.c[name] + sa.bindparam(f"more_{name}") for name in _AMOUNTS})
)
_UNMETERED = sa.select(unmetered.c.tenant, unmetered.c.model, unmetered.c.unit).where(
    unmetered.c.tenant.in_(_NAMES), unmetered.c.day >= sa.bindparam("first")
)


def lock(tx: Transaction, name: str) -> TenantLimits:
    """Lock a tenant, and return the limits in force for it."""
    while name not in tx.tenants:
        if found := tx.execute(_LOCK, {"tenant": name}).first():
            tx.tenants[name] = _limits(*found[:3]) or _limits(*found[3:]) or TenantLimits()
        else:
            tx.insert_if_new(tenants, {"name": name})
    return tx.tenants[name]


def own_limits(tx: Transaction, names: Collection[str]) -> dict[str, TenantLimits]:
    """The limits of those of these tenants that have their own, and of `*` if it has any."""
    rows = TenantRow.read(tx.execute(_FIND, {"names": [*names, EVERY_TENANT]}))
    found = {row.name: _limits(row.max_running, row.budget, row.per) for row in rows}
    return {name: limits for name, limits in found.items() if limits}


def in_force(own: Mapping[str, TenantLimits], name: str) -> TenantLimits:
    """The limits that hold for a tenant, given what `own_limits` has found."""
    return own.get(name) or own.get(EVERY_TENANT) or TenantLimits()


def limits_of(tx: Transaction, name: str) -> TenantLimits:
    return in_force(own_limits(tx, [name]), name)


def set_limits(tx: Transaction, name: str, limits: TenantLimits) -> None:
    budget = limits.budget and jsontext.encode(limits.budget.model_dump())
    columns = {"max_running": limits.max_running, "budget": budget, "per": limits.per}
    tx.update(tenants, {"name": name}, columns)
    tx.tenants.clear()


def _limits(max_running: int | None, budget: str | None, per: str | None) -> TenantLimits | None:
    if max_running is None and budget is None:
        return None
    decoded = Budget(**jsontext.decode(budget)) if budget else None
    return TenantLimits(max_running=max_running, budget=decoded, per=cast(Period | None, per))


def spent(tx: Transaction, names: Collection[str], first_day: int) -> dict[str, tuple[Usage, int]]:
    """What each has used since that day, and how often its policies have reported tokens."""
    found = dict.fromkeys(names, (Usage(), 0))
    for name, calls, read, written, cost, reports in tx.execute(
        _SUMS, {"names": list(names), "first": first_day}
    ):
        # Estimates that were added and taken off again leave a rounding error.
        counts = {"model_calls": calls, "input_tokens": read, "output_tokens": written}
        found[name] = Usage(**counts, cost_usd=max(round(cost, 12), 0)), reports
    return found


def unmetered_since(
    tx: Transaction, names: Collection[str], first_day: int
) -> set[tuple[str, str, str]]:
    """Each tenant, model and unit for which a call could not be counted."""
    found = tx.execute(_UNMETERED, {"names": list(names), "first": first_day})
    return {(tenant, model, unit) for tenant, model, unit in found}


def charge(tx: Transaction, name: str, call: CallRow, more: Spending) -> None:
    """Add to the day on which the call began. `more` is what has not been counted of it yet."""
    lock(tx, name)  # so that no day is locked before its tenant
    day = int(call.started_at // DAY)
    amounts = {
        "model_calls": more.model_calls,
        "input_tokens": more.tokens - call.output_tokens,
        "output_tokens": call.output_tokens,
        "cost_usd": more.cost_usd,
        "reports": more.reports,
    }
    added = {f"more_{column}": amount for column, amount in amounts.items()}
    if not tx.execute(_ADD, {"of": name, "on": day, **added}).rowcount:
        tx.insert(tenant_days, [{"tenant": name, "day": day, **amounts}])
    for unit, model in (("usd", more.unpriced), ("tokens", more.uncounted)):
        if model:
            tx.insert_if_new(unmetered, {"tenant": name, "model": model, "unit": unit, "day": day})
