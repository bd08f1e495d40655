"""Queries on runs, their definitions and their logs."""

import functools
import os
import random
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from orchestrator.core.events import Event, RunAmended, decode_payload
from orchestrator.core.result import LIVE
from orchestrator.store.tables import RunRow, definitions, events, labels, revisions, runs
from orchestrator.store.transaction import Transaction, upsert


def _key_shared(query: sa.Select[*tuple[Any, ...]]) -> sa.Select[*tuple[Any, ...]]:
    """The query with FOR KEY SHARE, a lock that blocks only a deletion."""
    return query.with_for_update(read=True, key_share=True)


_KEEP_DEFINITION = _key_shared(
    sa.select(definitions.c.digest).where(definitions.c.digest == sa.bindparam("definition"))
)
_BLANK: dict[str, Any] = dict.fromkeys(runs.c.keys())
_THIS_RUN = runs.c.id == sa.bindparam("run")
_FIND = sa.select(runs).where(_THIS_RUN)
_FIND_AND_KEEP = _key_shared(_FIND)
_LOCK = _FIND.with_for_update(key_share=True)
_TRY_LOCK = _FIND.with_for_update(key_share=True, skip_locked=True)
_SOME_RUNS: sa.BindParameter[str] = sa.bindparam("runs", expanding=True)
_FIND_ALL = sa.select(runs).where(runs.c.id.in_(_SOME_RUNS))
_LIVE_AMONG = sa.select(runs.c.id).where(runs.c.id.in_(_SOME_RUNS), runs.c.status.in_(LIVE))
_LABELS = sa.select(labels).where(labels.c.run_id.in_(_SOME_RUNS)).order_by(labels.c.key)
_EVENTS = (
    sa.select(events.c.number, events.c.type, events.c.scope, events.c.time, events.c.data)
    .where(events.c.run_id == sa.bindparam("run"))
    .where(events.c.number > sa.bindparam("after"), events.c.number <= sa.bindparam("upto"))
    .order_by(events.c.number)
)


# Not the module's own generator, which a user's code may seed.
_versions = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_versions.seed)


def new_version() -> int:
    """Draw a run's version. It is negative, since schema 0001's processes draw the others.

    The database refuses those, which keeps such a process from writing after a migration.
    """
    return ~_versions.getrandbits(63)


def add_definition(tx: Transaction, digest: str, body: str, *, loose: bool = False) -> None:
    """Store it if it is new, and keep it from being removed until this transaction ends.

    It is `loose` if the transaction may commit with nothing that uses it.
    """
    row = {"digest": digest, "body": body, "loose_since": tx.now if loose else None}
    while not tx.insert_if_new(definitions, row):
        if tx.execute(_KEEP_DEFINITION, {"definition": digest}).first():
            return


def add_revisions(tx: Transaction, run_id: str, digests: Collection[str]) -> None:
    """Keep these definitions for as long as the run, whose log names them."""
    for digest in digests:
        tx.insert_if_new(revisions, {"run_id": run_id, "definition": digest})


def revisions_of(tx: Transaction, run: RunRow) -> set[str]:
    """Every definition that the run has had."""
    query = sa.select(revisions.c.definition).where(revisions.c.run_id == run.id)
    return {run.definition, *tx.execute(query).scalars()}


def create(tx: Transaction, row: Mapping[str, Any]) -> bool:
    """Insert a `new_row`, unless its id is taken or its definition isn't stored."""
    return tx.execute(_creation(tx.connection.dialect.name, tuple(row)), row).rowcount > 0


@functools.cache
def _creation(dialect: str, names: tuple[str, ...]) -> sa.Executable:
    """The INSERT of a run, which also takes the lock that keeps its definition from removal."""
    values = [sa.bindparam(name, type_=runs.c[name].type) for name in names]
    digest = values[names.index("definition")]
    source = sa.select(*values).where(definitions.c.digest == digest)
    insert = upsert(runs, dialect).from_select(names, _key_shared(source)).on_conflict_do_nothing()
    return insert.execution_options(preserve_rowcount=True)


def add_child(tx: Transaction, **columns: Any) -> None:
    """Insert a run whose id is its own, and whose definition its parent keeps from removal."""
    tx.insert(runs, [new_row(tx.now, **columns)])


def new_row(now: float, **columns: Any) -> dict[str, Any]:
    counters = ("last_event", "last_read", "last_step", "open_requests", "deliveries")
    times = ("created_at", "updated_at", "progressed_at")
    fresh = {"status": "pending", "tenant": "", "attended_until": 0, "version": new_version()}
    fresh |= dict.fromkeys(counters, 0) | dict.fromkeys(times, now)
    return _BLANK | fresh | columns


def add_labels(tx: Transaction, run_id: str, pairs: Mapping[str, str]) -> None:
    if pairs:
        tx.insert(labels, [{"run_id": run_id, "key": k, "value": v} for k, v in pairs.items()])


def labels_of(tx: Transaction, run_ids: Collection[str]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {run_id: {} for run_id in run_ids}
    for row in tx.execute(_LABELS, {"runs": list(run_ids)}):
        found[row.run_id][row.key] = row.value
    return found


def find(tx: Transaction, run_id: str) -> RunRow | None:
    return RunRow.first(tx.execute(_FIND, {"run": run_id}))


def lock(tx: Transaction, run_id: str, *, skip_locked: bool = False) -> RunRow | None:
    """Lock a run. Returns None if there is none, or with `skip_locked` if it is locked already."""
    found = tx.execute(_TRY_LOCK if skip_locked else _LOCK, {"run": run_id})
    return RunRow.first(found)


def find_and_keep(tx: Transaction, run_id: str) -> RunRow | None:
    """Like `find`, but the run then can't be deleted until this transaction ends."""
    return RunRow.first(tx.execute(_FIND_AND_KEEP, {"run": run_id}))


def update(tx: Transaction, run_id: str, **columns: Any) -> None:
    tx.update(runs, {"id": run_id}, columns)


def find_all(tx: Transaction, run_ids: Collection[str]) -> dict[str, RunRow]:
    found = tx.execute(_FIND_ALL, {"runs": list(run_ids)})
    return {row.id: row for row in RunRow.read(found)}


def live_among(tx: Transaction, run_ids: Collection[str]) -> set[str]:
    return set(tx.execute(_LIVE_AMONG, {"runs": list(run_ids)}).scalars())


def definition(tx: Transaction, digest: str) -> str:
    query = sa.select(definitions.c.body).where(definitions.c.digest == digest)
    return str(tx.execute(query).scalar_one())


def append(tx: Transaction, run_id: str, new: Sequence[tuple[Event, int | None]]) -> list[str]:
    """Store events, each paired with its `after_read`. Returns their data as it is stored."""
    texts = [event.data.encode() for event, _ in new]
    rows = [
        {"run_id": run_id, "number": event.id, "type": event.type, "scope": event.scope}
        | {"time": tx.now, "after_read": after_read, "data": text}
        for (event, after_read), text in zip(new, texts, strict=True)
    ]
    if rows:
        tx.insert(events, rows)
    return texts


def copy_events(tx: Transaction, source: str, target: str, upto: int) -> None:
    columns = [sa.literal(target) if column.name == "run_id" else column for column in events.c]
    theirs = sa.select(*columns).where(events.c.run_id == source, events.c.number <= upto)
    tx.execute(sa.insert(events).from_select(list(events.c), theirs))
    amendments = sa.select(events).where(
        events.c.run_id == target, events.c.type == RunAmended.type
    )
    for row in tx.execute(amendments).all():
        amended = decode_payload(row.type, row.data)
        add_revisions(tx, target, (amended.previous, amended.definition))


def reading_order(tx: Transaction, run_id: str) -> list[int | None]:
    """The `after_read` of each event."""
    query = sa.select(events.c.after_read).where(events.c.run_id == run_id)
    return list(tx.execute(query.order_by(events.c.number)).scalars())


def event(tx: Transaction, run_id: str, number: int) -> Event:
    return log(tx, run_id, after=number - 1, upto=number)[0]


def log(tx: Transaction, run_id: str, *, after: int = 0, upto: int) -> list[Event]:
    return sized_log(tx, run_id, after=after, upto=upto)[0] if after < upto else []


def sized_log(tx: Transaction, run_id: str, *, after: int, upto: int) -> tuple[list[Event], int]:
    """Some events, and the bytes that their data takes."""
    rows = tx.execute(_EVENTS, {"run": run_id, "after": after, "upto": upto}).all()
    return list(map(event_of, rows)), sum(len(row.data) for row in rows)


def event_of(row: Any) -> Event:
    data = decode_payload(row.type, row.data)
    return Event(id=row.number, type=row.type, scope=row.scope, time=moment(row.time), data=data)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
