"""Whether anything is going on in a whole database. It is asked of one that holds a replay."""

from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.store.tables import runs, steps
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import notices
from orchestrator.store.upkeep import has_status

_GOES_ON = runs.c.status.in_([sa.literal(each) for each in ("pending", "running", "waiting")])
_ACTIVITY = sa.select(
    sa.exists().where(has_status("ready") | has_status("running"))
    | sa.exists(sa.select(notices.c.run_id))
    | sa.exists().where(runs.c.woken_at.is_not(None), _GOES_ON),
    sa.select(sa.func.sum(runs.c.last_event)).scalar_subquery(),
    sa.select(sa.func.min(steps.c.due_at)).where(has_status("parked")).scalar_subquery(),
    sa.select(sa.func.min(runs.c.due_at)).where(_GOES_ON).scalar_subquery(),
)


class Activity(NamedTuple):
    is_at_work: bool
    next_due: float | None
    events: int


def activity(tx: Transaction) -> Activity:
    is_at_work, events, *times = tx.execute(_ACTIVITY).one()
    return Activity(bool(is_at_work), min(filter(None, times), default=None), events)
