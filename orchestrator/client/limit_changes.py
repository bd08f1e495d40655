"""Changes to a tenant's limits as a person makes them: one figure at a time."""

from collections.abc import Mapping
from typing import Any

from orchestrator.client.tenants import changed_limits, checked_limits
from orchestrator.core.definitions.budget import Budget
from orchestrator.core.errors import ConflictError
from orchestrator.core.tenants import TenantLimits

Figures = Mapping[str, Any]
"""Some of `max_running`, `usd`, `tokens`, `model_calls` and `per`. None stands for no limit."""


def figures_of(limits: TenantLimits) -> dict[str, Any]:
    budget = dict(limits.budget) if limits.budget else dict.fromkeys(Budget.model_fields)
    return {"max_running": limits.max_running, **budget, "per": limits.per}


def applied(
    changes: Figures, expected: Figures | None, default: TenantLimits, own: TenantLimits
) -> TenantLimits:
    """Return a tenant's own limits after the changes.

    They start from those in force. Else raising the budget of a tenant that has the limits of `*`
    would also lift its `max_running`, and turn a month's budget into one for all time.
    """
    before = figures_of(default if own == TenantLimits() else own)
    if expected is not None and before != expected:
        raise ConflictError("these limits have been changed meanwhile. Look at them again.")
    after = before | dict(changes)
    amounts = {name: after[name] for name in Budget.model_fields if after[name] is not None}
    given = {"max_running": after["max_running"], "budget": Budget(**amounts) if amounts else None}
    given["per"] = after["per"] if amounts else changes.get("per")
    return changed_limits(checked_limits(given), TenantLimits())
