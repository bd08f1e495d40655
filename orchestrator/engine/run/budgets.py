"""The checks of budgets and rate limits that every model call must pass."""

from collections.abc import Callable, Iterable

from orchestrator.core import jsontext
from orchestrator.core.definitions.budget import Budget, unknown_price
from orchestrator.core.definitions.model import Model, RateLimit, Usage
from orchestrator.core.events import Failure
from orchestrator.core.step import Charge, Park
from orchestrator.store import calls, rates
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction


def budget_of(run: RunRow) -> Budget | None:
    return Budget(**jsontext.decode(run.budget)) if run.budget else None


def change_budget(run: RunRow, budget: Budget, *, only_raise: bool = False) -> None:
    old = budget_of(run)
    new = old.changed_by(budget, only_raise=only_raise) if old else budget
    run.budget = jsontext.encode(new.model_dump())


def check_budget(
    tx: Transaction,
    run: RunRow,
    model: Model | None,
    has_price: Callable[[Model], bool],
    *,
    counted: bool = False,
) -> None:
    """Raise Park unless the run can afford a call.

    `counted` says that the call's intent is stored already, and so is in the totals. With no
    `model`, the call is a policy's. Only a budget in tokens can stop that, and only once a policy
    has reported some.
    """
    if (budget := budget_of(run)) is None:
        return
    totals = calls.spending(tx, run.id)
    used = Usage.model_validate({**totals, "model_calls": totals["model_calls"] - counted})
    if model is None:
        only_tokens = budget.model_copy(update={"usd": None, "model_calls": None})
        cause = only_tokens.reached_by(used) if totals["reports"] else None
    elif budget.usd is not None and (totals["unpriced"] or not has_price(model)):
        cause = unknown_price(totals["unpriced"] or model.name)
    elif budget.tokens is not None and totals["uncounted"]:
        message = f"a budget in tokens can't hold, since {totals['uncounted']} reports none."
        cause = Failure(code="USAGE_UNKNOWN", message=f"{message} Budget a new run in model_calls.")
    else:
        cause = budget.reached_by(used)
    if cause is not None:
        raise Park(cause=cause)


def take_from_rate_limits(tx: Transaction, limits: Iterable[RateLimit]) -> None:
    if wait := rates.take(tx, set(limits)):
        raise Park(delay=wait)


def settle_estimate(tx: Transaction, charge: Charge, taken_at: float, used: Usage) -> None:
    """Replace the estimate that was taken from a limit on tokens by what the call really used."""
    if charge.model.max_tpm:
        difference = used.input_tokens + used.output_tokens - charge.tokens
        rates.correct(tx, charge.rate_limits[-1].key, taken_at, difference)
