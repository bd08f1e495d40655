"""The check of a tenant's budget, which every model call of its runs must pass."""

from collections.abc import Callable

from orchestrator.core.definitions.budget import unknown_price, unknown_usage
from orchestrator.core.definitions.model import Model, Usage
from orchestrator.core.step import Charge, Park
from orchestrator.core.tenants import TenantLimits
from orchestrator.store import tenants
from orchestrator.store.transaction import Transaction


def check(
    tx: Transaction,
    tenant: str,
    charge: Charge | None,
    has_price: Callable[[Model], bool],
    counted: Usage,
) -> None:
    """Raise Park unless the tenant can afford a call. It stays locked.

    `counted` is what its account has of this call already. With no `charge`, the call is a
    policy's, which only a limit on tokens can stop, and only once policies have reported some.
    """
    limits = tenants.lock(tx, tenant)
    if (budget := limits.budget) is None:
        return
    first_day = limits.period_at(tx.now)[0]
    used, reports = tenants.spent(tx, [tenant], first_day)[tenant]
    if charge is None:
        only_tokens = budget.model_copy(update={"usd": None, "model_calls": None})
        limits = TenantLimits.model_construct(
            budget=only_tokens if reports else None, per=limits.per
        )
    elif budget.usd is not None or budget.tokens is not None:
        model, unmetered = charge.model, tenants.unmetered_since(tx, [tenant], first_day)
        is_counted = (tenant, model.name, "tokens") not in unmetered
        if budget.usd is not None and not (is_counted and has_price(model)):
            raise Park(cause=unknown_price(model.name))
        if not is_counted:
            raise Park(cause=unknown_usage(model.name, "Budget its tenant"))
    others = Usage(
        model_calls=used.model_calls - counted.model_calls,
        input_tokens=used.input_tokens + used.output_tokens - counted.input_tokens,
        cost_usd=round((used.cost_usd or 0) - (counted.cost_usd or 0), 12),
    )
    if cause := limits.reached_by(tenant, others, tx.now):
        raise Park(cause=cause)
