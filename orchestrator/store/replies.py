"""Queries on the model calls that a run's followers have not seen the end of."""

import sqlalchemy as sa

from orchestrator.store.tables import CallRow, StepRow, calls, steps
from orchestrator.store.transaction import Transaction

_FIRST, _AFTER, _UPTO = (
    sa.bindparam(name, type_=sa.Integer) for name in ("first", "after", "upto")
)
_STEPS = sa.select(steps).where(
    steps.c.run_id == sa.bindparam("run"),
    steps.c.number >= _FIRST,
    steps.c.made_at <= _UPTO,
    steps.c.ended_at.is_(None) | (steps.c.ended_at >= _AFTER),
)
_START = calls.alias()
_IS_ANSWERED = sa.exists().where(
    *(_START.c[name] == calls.c[name] for name in ("run_id", "step", "place")),
    _START.c.outcome.is_not(None) & ~_START.c.failed,
)
_IS_NEW = calls.c.finished_after.between(_AFTER, _UPTO) & (
    (calls.c.step > _FIRST) | calls.c.turn.is_(None) | (calls.c.turn > sa.bindparam("last_turn"))
)
_CALLS = sa.select(calls).where(
    calls.c.run_id == sa.bindparam("run"),
    calls.c.step >= _FIRST,
    calls.c.kind == "model",
    calls.c.epoch > 0,
    sa.case((calls.c.outcome.is_not(None) & ~calls.c.failed, _IS_NEW), else_=~_IS_ANSWERED),
)


def steps_between(tx: Transaction, run_id: str, first: int, after: int, upto: int) -> list[StepRow]:
    """The steps, from number `first` on, that were unfinished at some time between two events."""
    bounds = {"run": run_id, "first": first, "after": after, "upto": upto}
    return StepRow.read(tx.execute(_STEPS, bounds))


def model_calls(
    tx: Transaction, run_id: str, first: int, last_turn: int, after: int, upto: int
) -> list[CallRow]:
    """The model calls, from step `first` on, that have no answer or got it between two events.

    Those of that first step are left out up to the outcome that is numbered `last_turn`.
    """
    bounds = {"run": run_id, "first": first, "last_turn": last_turn, "after": after, "upto": upto}
    return CallRow.read(tx.execute(_CALLS, bounds))
