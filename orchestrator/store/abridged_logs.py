"""Reading a chat's log without its old turns, as `core.transcript.abridged` leaves it."""

import sqlalchemy as sa

from orchestrator.core.events import routine_types
from orchestrator.core.log import Gap, Log
from orchestrator.core.transcript import MessageReceived
from orchestrator.store.runs import event_of
from orchestrator.store.tables import events
from orchestrator.store.transaction import Transaction

# Payloads leave out their defaults. A turn with such a key in its metadata is only read needlessly.
_IS_A_PLAIN_TURN = sa.and_(
    events.c.type == MessageReceived.type,
    events.c.scope == 0,
    events.c.data.not_like('%"sent":%'),
    events.c.data.not_like('%"guest":%'),
)


def read(tx: Transaction, run_id: str, upto: int, turns: int, position: int) -> tuple[Log, int]:
    """The log with at least this many of the turns up to `position`, and the bytes of its data."""
    of_run = events.c.run_id == run_id
    query = sa.select(events.c.number).where(of_run, _IS_A_PLAIN_TURN, events.c.number <= position)
    older = tx.execute(query.order_by(events.c.number)).scalars().all()[: 1 - turns or None]
    gap = Gap(messages=len(older) - 1, before=older[-1]) if len(older) > 1 else Gap()
    is_routine = events.c.type.in_(routine_types()) & (events.c.scope == 0)
    is_kept = (events.c.number >= gap.before) | ~(_IS_A_PLAIN_TURN | is_routine)
    query = sa.select(events).where(of_run, events.c.number <= upto, is_kept)
    rows = tx.execute(query.order_by(events.c.number)).all()
    return Log(map(event_of, rows), gap=gap), sum(len(row.data) for row in rows)
