"""Queries on children's `once` calls, by which a repeat is found across the runs of a tree."""

import zlib

import sqlalchemy as sa

from orchestrator.store.tables import StepRow, calls
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import effects

_LOCKS = 0x6F72_6365


def add(tx: Transaction, step: StepRow, place: str, key: str, caller: str, made_at: int) -> None:
    call = {"run_id": step.run_id, "step": step.number, "place": place}
    tx.insert_if_new(effects, call | {"key": key, "caller": caller, "made_at": made_at})


def lock(tx: Transaction, name: str) -> None:
    """Keep two runs from both finding that neither has made a call. SQLite has only one writer."""
    if tx.connection.dialect.name == "postgresql":
        key = _LOCKS << 32 | zlib.crc32(name.encode())
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))


def made_by_others(tx: Transaction, key: str, caller: str, since: int) -> bool:
    """Whether another caller's descendant has made a call with this key, or may have.

    Callers from before the event `since` count only with a call in doubt.
    """
    same_call = (calls.c[name] == effects.c[name] for name in ("run_id", "step", "place"))
    has_succeeded = calls.c.outcome.is_not(None) & ~calls.c.failed & (effects.c.made_at >= since)
    happened = sa.exists().where(*same_call, calls.c.in_doubt | has_succeeded).correlate(effects)
    # Two ranges of the index, which pass over any number of the caller's own children.
    others = (effects.c.caller < caller, effects.c.caller > caller)
    found = (sa.exists().where(effects.c.key == key, other, happened) for other in others)
    return bool(tx.execute(sa.select(sa.or_(*found))).scalar())
