"""The checks of budgets and rate limits that every model call must pass."""

from collections.abc import Callable, Iterable

from orchestrator.core import jsontext
from orchestrator.core.definitions.budget import Budget, unknown_price, unknown_usage
from orchestrator.core.definitions.model import Model, RateLimit, Usage
from orchestrator.core.step import Charge, Park
from orchestrator.engine.run import tenant_budgets
from orchestrator.models import prices
from orchestrator.store import accounts, rates, tenants
from orchestrator.store.accounts import Spending
from orchestrator.store.tables import CallRow, RunRow
from orchestrator.store.transaction import Transaction


def budget_of(run: RunRow) -> Budget | None:
    return _decoded(run.budget)


def budget_of_tree(tx: Transaction, run: RunRow) -> Budget | None:
    return _decoded(accounts.look_up(tx, run)[0] if run.root_id else run.budget)


def _decoded(stored: str | None) -> Budget | None:
    return Budget(**jsontext.decode(stored)) if stored else None


def change_budget(run: RunRow, budget: Budget, *, only_raise: bool = False) -> None:
    old = budget_of(run)
    new = old.changed_by(budget, only_raise=only_raise) if old else budget
    run.budget = jsontext.encode(new.model_dump())


def check_budget(
    tx: Transaction,
    run: RunRow,
    charge: Charge | None,
    has_price: Callable[[Model], bool],
    *,
    counted: bool = False,
) -> None:
    """Raise Park unless the run's tree and its tenant can afford a call. Both stay locked.

    `counted` says that the call's intent is stored already, and so is in the account. With no
    `charge`, the call is a policy's. Only a budget in tokens can stop that, and only once a policy
    has reported some.
    """
    own = (
        Spending(1, charge.tokens, estimated_usd(charge) or 0) if charge and counted else Spending()
    )
    if run.budget or run.root_id:
        _check_tree(tx, run, charge, has_price, own)
    if run.tenant:
        tenant_budgets.check(tx, run.tenant, charge, has_price, usage_in(own))


def _check_tree(
    tx: Transaction,
    run: RunRow,
    charge: Charge | None,
    has_price: Callable[[Model], bool],
    own: Spending,
) -> None:
    stored, spent = accounts.look_up(tx, run, lock=True)
    if (budget := _decoded(stored)) is None:
        return
    if charge is None:
        only_tokens = budget.model_copy(update={"usd": None, "model_calls": None})
        cause = only_tokens.reached_by(usage_in(spent)) if spent.reports else None
    elif budget.usd is not None and (spent.unpriced or not has_price(charge.model)):
        cause = unknown_price(spent.unpriced or charge.model.name)
    elif budget.tokens is not None and spent.uncounted:
        cause = unknown_usage(spent.uncounted, "Budget a new run")
    else:
        cause = budget.reached_by(usage_in(spent.plus(own, -1)))
    if cause is not None:
        raise Park(cause=cause)


def usage_in(spent: Spending) -> Usage:
    # Estimates that were added and taken off again leave a rounding error.
    cost = round(spent.cost_usd, 12)
    return Usage(model_calls=spent.model_calls, input_tokens=spent.tokens, cost_usd=cost)


def estimated_usd(charge: Charge) -> float | None:
    return prices.usage_of(charge.model, Usage(input_tokens=charge.tokens)).cost_usd


def enter(tx: Transaction, run: RunRow, call: CallRow, counted: Spending | None = None) -> None:
    """Charge a call to the run's tree and tenant, less what was `counted` for it before."""
    accounts.add(tx, run, more := Spending.of(call).plus(counted or Spending(), -1))
    if run.tenant and (more != Spending() or call.output_tokens):
        tenants.charge(tx, run.tenant, call, more)


def take_from_rate_limits(tx: Transaction, model: Model, limits: Iterable[RateLimit]) -> None:
    if wait := rates.take(tx, set(limits)):
        raise Park(delay=wait, why=f"a rate limit, before a call of {model.name}")


def settle_estimate(tx: Transaction, charge: Charge, taken_at: float, used: Usage) -> None:
    """Replace the estimate that was taken from a limit on tokens by what the call really used."""
    if charge.model.max_tpm:
        difference = used.input_tokens + used.output_tokens - charge.tokens
        rates.correct(tx, charge.rate_limits[-1].key, taken_at, difference)
