"""A run's usage for pages that update every second, which can't add up a wide tree's calls."""

from collections.abc import Collection

from orchestrator.core.definitions.model import Usage
from orchestrator.engine.run import budgets
from orchestrator.store import accounts, calls, tree_windows
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

MOST_ADDED_UP = 200


def of_runs(tx: Transaction, rows: Collection[RunRow]) -> tuple[dict[str, Usage], set[str]]:
    """Return the usage of each run that has any, and the ids of those whose cost is an estimate."""
    wide = {
        row.id: _charged(tx, row)
        for row in rows
        if row.has_children and tree_windows.has_more_descendants(tx, row, MOST_ADDED_UP)
    }
    return calls.usage_by_run(tx, [row for row in rows if row.id not in wide]) | wide, set(wide)


def _charged(tx: Transaction, row: RunRow) -> Usage:
    """The cost on a root's account, which has estimates for the calls that are unanswered."""
    spent = None if row.root_id else accounts.look_up(tx, row)[1]
    is_known = spent and not spent.unpriced
    return Usage(cost_usd=budgets.usage_in(spent).cost_usd if spent and is_known else None)
