"""The one rate limiter: a sliding minute for each key, shared by every worker."""

import math
from collections.abc import Iterable

import sqlalchemy as sa

from orchestrator.core import jsontext
from orchestrator.core.definitions.model import RateLimit
from orchestrator.store.tables import rates
from orchestrator.store.transaction import Transaction

WINDOW_SECONDS = 60
_CHECKED_FOR_EXPIRY = 8


def take(tx: Transaction, limits: Iterable[RateLimit]) -> float:
    """Take from each limit. If one is spent, take from none, and return the seconds to wait."""
    windows = {}
    for limit in sorted(limits):  # one lock order for all
        window = windows[limit] = _lock_window(tx, limit.key)
        # What is larger than the whole limit goes alone, or it would wait for ever.
        if window and sum(window.values()) + limit.amount > limit.per_minute:
            return min(window) + WINDOW_SECONDS - tx.now
    opened = [limit.key for limit, window in windows.items() if not window]
    for limit, window in windows.items():
        _add(tx, limit.key, window, tx.now, limit.amount)
    for key in opened:
        _remove_expired_after(tx, key)
    return 0


def correct(tx: Transaction, key: str, taken_at: float, difference: int) -> None:
    """Correct an estimate that was taken from a limit."""
    _add(tx, key, _lock_window(tx, key), taken_at, difference)


def _add(tx: Transaction, key: str, window: dict[int, int], moment: float, amount: int) -> None:
    # Counted by the second, rounded up, so that a row stays small whatever the limit.
    second = math.ceil(moment)
    window[second] = window.get(second, 0) + amount
    used = {second: count for second, count in window.items() if count > 0}
    tx.execute(sa.update(rates).where(rates.c.key == key).values(used=jsontext.encode(used)))


def _remove_expired_after(tx: Transaction, key: str) -> None:
    """Each window that opens clears up a few, or every rotated API key would leave a row."""
    following = sa.select(rates).where(rates.c.key > key).order_by(rates.c.key)
    rows = tx.execute(following.limit(_CHECKED_FOR_EXPIRY).with_for_update(skip_locked=True))
    if expired := [row.key for row in rows.all() if not _window(tx, row.used)]:
        tx.execute(sa.delete(rates).where(rates.c.key.in_(expired)))


def _lock_window(tx: Transaction, key: str) -> dict[int, int]:
    locking, used = sa.select(rates.c.used).where(rates.c.key == key).with_for_update(), None
    while used is None:  # an expired row can be removed between the two statements
        tx.insert_if_new(rates, {"key": key, "used": "{}"})
        used = tx.execute(locking).scalar()
    return _window(tx, used)


def _window(tx: Transaction, used: str) -> dict[int, int]:
    counts = {int(second): count for second, count in jsontext.decode(used).items()}
    return {second: count for second, count in counts.items() if second + WINDOW_SECONDS > tx.now}
