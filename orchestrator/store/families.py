"""A run and its forks are a family, whose members must not each make the same `once` call."""

import zlib

import sqlalchemy as sa

from orchestrator.store.tables import calls, runs
from orchestrator.store.transaction import Transaction

_FAMILY = sa.select(runs.c.family).where(runs.c.id == sa.bindparam("run"))
_LOCKS = 0x6F72_6366


def have_made(tx: Transaction, run_id: str, effect: str) -> bool:
    """Whether another member has made a call with this effect, or may have, since they parted.

    The family stays locked, so that two members can't both find that neither has.
    """
    if (family := tx.execute(_FAMILY, {"run": run_id}).scalar()) is None:
        return False
    if tx.connection.dialect.name == "postgresql":
        key = _LOCKS << 32 | zlib.crc32(family.encode())
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
    own = calls.alias()
    same_call = (own.c[name] == calls.c[name] for name in ("step", "place", "started_at"))
    theirs = sa.exists().where(
        calls.c.run_id.in_(sa.select(runs.c.id).where(runs.c.family == family)),
        calls.c.effect == effect,
        calls.c.in_doubt | (calls.c.outcome.is_not(None) & ~calls.c.failed),
        ~sa.exists().where(own.c.run_id == run_id, *same_call).correlate(calls),
    )
    return bool(tx.execute(sa.select(theirs)).scalar())
