"""Tenants as they stand: their limits, their runs and their spending."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.core.result import LIVE
from orchestrator.core.tenants import TenantInfo
from orchestrator.store import gates, tenants
from orchestrator.store.rows import in_parts
from orchestrator.store.tables import BEHIND, RunRow
from orchestrator.store.transaction import Transaction


@dataclass(frozen=True)
class PlaceWait:
    """A run's wait for one of its tenant's places."""

    tenant: str
    max_running: int


def place_wait(tx: Transaction, run: RunRow) -> PlaceWait | None:
    """Return the limit that keeps a run out, even if its coordinator has yet to try the gate."""
    if (
        run.gate in (None, "called", BEHIND)
        or run.status not in LIVE
        or (run.start_at or 0) > tx.now
    ):
        return None
    most = tenants.limits_of(tx, run.tenant).max_running
    if most is None or sum(gates.places_taken(tx, run.tenant, most, run)) < most:
        return None
    return PlaceWait(run.tenant, most)


def page(tx: Transaction, limit: int | None, after: str) -> list[TenantInfo]:
    """The tenants that have limits, runs or spending, in the order of their names."""
    names = gates.tenants_after(tx, after, limit)
    return [info for part in in_parts(names) for info in named(tx, part)]


def named(tx: Transaction, names: Sequence[str]) -> list[TenantInfo]:
    own, counts = tenants.own_limits(tx, names), gates.counts(tx, names)
    limits = {name: tenants.in_force(own, name) for name in names}
    by_period = defaultdict(list)
    for name in names:
        by_period[limits[name].period_at(tx.now)].append(name)
    found = {}
    for (first_day, renews_at), some in by_period.items():
        unmetered = tenants.unmetered_since(tx, some, first_day)
        unpriced = {name for name, _, unit in unmetered if unit == "usd"}
        for name, (usage, _) in tenants.spent(tx, some, first_day).items():
            budget = limits[name].budget
            # Beside a limit in usd, the cost is what counts against it.
            is_unknown = name in unpriced and not (budget and budget.usd is not None)
            standing: dict[str, Any] = dict(limits[name]) | counts[name]
            found[name] = TenantInfo(
                name=name,
                has_own_limits=name in own,
                usage=usage.model_copy(update={"cost_usd": None}) if is_unknown else usage,
                renews_at=renews_at,
                **standing,
            )
    return [found[name] for name in names]
