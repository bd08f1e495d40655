"""Queries on the accounts that budgets are checked against, so that no check sums a journal."""

from dataclasses import asdict, dataclass

import sqlalchemy as sa

from orchestrator.core.definitions.model import ECHO
from orchestrator.store import calls
from orchestrator.store.tables import CallRow, RunRow, runs
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import accounts

_AMOUNTS, _NAMES = ("model_calls", "tokens", "cost_usd", "reports"), ("uncounted", "unpriced")
_THIS = accounts.c.run_id == sa.bindparam("root")
_FIND = sa.select(runs.c.budget, *(accounts.c[name] for name in (*_AMOUNTS, *_NAMES))).where(
    _THIS, runs.c.id == accounts.c.run_id
)
_LOCK = _FIND.with_for_update(of=accounts, key_share=True)
_ADD = (
    sa.update(accounts)
    .where(_THIS)
    .values(
        {name: accounts.c[name] + sa.bindparam(f"more_{name}") for name in _AMOUNTS}
        | {
            name: sa.func.coalesce(accounts.c[name], sa.bindparam(f"more_{name}", type_=sa.String))
            for name in _NAMES
        }
    )
)


@dataclass(frozen=True)
class Spending:
    """The columns of an `AccountRow`, or what some calls add to them."""

    model_calls: int = 0
    tokens: int = 0
    cost_usd: float = 0
    reports: int = 0
    uncounted: str | None = None
    unpriced: str | None = None

    @classmethod
    def of(cls, call: CallRow) -> "Spending":
        if call.kind == "model" and call.finished_at is None and call.epoch:
            return cls(1, call.estimated_tokens or 0, call.estimated_usd or 0)
        is_served = call.model_calls > 0
        is_uncounted = is_served and not call.input_tokens and call.name != ECHO
        return cls(
            model_calls=int(is_served),
            tokens=call.input_tokens + call.output_tokens,
            cost_usd=call.cost_usd or 0,
            reports=int(call.kind == "report" and call.finished_at is not None),
            uncounted=call.name if is_uncounted else None,
            unpriced=call.name if is_served and call.cost_usd is None else None,
        )

    def plus(self, other: "Spending", sign: int = 1) -> "Spending":
        amounts = {name: getattr(self, name) + sign * getattr(other, name) for name in _AMOUNTS}
        return Spending(**amounts, **{n: getattr(self, n) or getattr(other, n) for n in _NAMES})


def look_up(tx: Transaction, run: RunRow, *, lock: bool = False) -> tuple[str | None, Spending]:
    """The stored budget of the run's tree, and what the tree has spent.

    With `lock`, no other call is charged until this transaction ends. A root that has no account
    then gets one, so hold its lock.
    """
    key = {"root": run.root_id or run.id}
    if found := tx.execute(_LOCK if lock else _FIND, key).first():
        return found[0] if run.root_id else run.budget, Spending(*found[1:])
    spent = Spending()
    for call in calls.ledger(tx, run, with_reports=True):
        spent = spent.plus(Spending.of(call))
    if lock and run.root_id is None:
        tx.insert(accounts, [{"run_id": run.id, **asdict(spent)}])
    return run.budget, spent


def lock(tx: Transaction, run: RunRow) -> None:
    """Lock the account of the run's tree, which is the one row that all its runs share."""
    tx.execute(_LOCK, {"root": run.root_id or run.id})


def add(tx: Transaction, run: RunRow, more: Spending) -> None:
    """Add to the account of the run's tree. One that is opened later finds this in the journal."""
    if more != Spending() and (run.budget or run.root_id or run.has_children):
        amounts = {f"more_{name}": amount for name, amount in asdict(more).items()}
        tx.execute(_ADD, {"root": run.root_id or run.id, **amounts})
