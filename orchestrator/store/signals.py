"""Queries on a run's inbox of signals. To write, hold the run's lock."""

from collections.abc import Collection

import sqlalchemy as sa

from orchestrator.store.tables import SignalRow, StepRow, signals
from orchestrator.store.transaction import Transaction

_UNTAKEN = signals.c.step.is_(None)


def add(tx: Transaction, run_id: str, number: int, name: str, signal_id: str) -> None:
    tx.insert(signals, [{"run_id": run_id, "number": number, "name": name, "id": signal_id}])


def has_id(tx: Transaction, run_id: str, signal_id: str) -> bool:
    found = sa.exists().where(signals.c.run_id == run_id, signals.c.id == signal_id)
    return bool(tx.execute(sa.select(found)).scalar())


def of_run(tx: Transaction, run_id: str) -> list[SignalRow]:
    return SignalRow.read(tx.execute(sa.select(signals).where(signals.c.run_id == run_id)))


def count_untaken(tx: Transaction, run_id: str) -> int:
    query = sa.select(sa.func.count()).where(signals.c.run_id == run_id, _UNTAKEN)
    return int(tx.execute(query).scalar_one())


def untaken_names(tx: Transaction, run_id: str) -> set[str]:
    query = sa.select(signals.c.name).where(signals.c.run_id == run_id, _UNTAKEN).distinct()
    return set(tx.execute(query).scalars())


def oldest_untaken(tx: Transaction, run_id: str, name: str, limit: int) -> list[int]:
    """The ids of their events."""
    query = sa.select(signals.c.number).where(
        signals.c.run_id == run_id, signals.c.name == name, _UNTAKEN
    )
    return list(tx.execute(query.order_by(signals.c.number).limit(limit)).scalars())


def take(tx: Transaction, step: StepRow, number: int, place: str) -> None:
    key = {"run_id": step.run_id, "number": number}
    tx.update(signals, key, {"step": step.number, "place": place})


def put_back(tx: Transaction, step: StepRow, place: str) -> None:
    key = {"run_id": step.run_id, "step": step.number, "place": place}
    tx.update(signals, key, {"step": None, "place": None})


def copy(
    tx: Transaction, source: str, target: str, upto: int, takers: Collection[tuple[int, str]]
) -> None:
    """Copy the signals up to an event. One stays taken if its step and place are among `takers`."""
    query = sa.select(signals).where(signals.c.run_id == source, signals.c.number <= upto)
    untaken = {"step": None, "place": None}
    rows = [
        vars(row) | {"run_id": target} | ({} if (row.step, row.place) in takers else untaken)
        for row in SignalRow.read(tx.execute(query))
    ]
    if rows:
        tx.insert(signals, rows)
