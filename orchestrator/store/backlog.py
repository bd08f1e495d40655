"""The *backlog* is the work whose message has not been sent, since its queue had no room.

It is taken from each tenant in turn, by an index, so the cost follows what is taken and not what
is left. Runs with no tenant count as one, whose name is empty.
"""

import functools
import itertools
import random
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from orchestrator.store import skip_scan, upkeep
from orchestrator.store.notices import UNSENT
from orchestrator.store.runs import new_version
from orchestrator.store.tables import runs, steps
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import notices
from orchestrator.store.upkeep import Sent

Lane = tuple[str, int]
"""A queue and a rank."""

_ZERO: sa.ColumnElement[int] = sa.literal_column("0")  # inline, as the partial indexes have it
_NOW: sa.BindParameter[float] = sa.bindparam("now")
_SHARE: sa.BindParameter[int] = sa.bindparam("share")


@dataclass(frozen=True, eq=False)
class _Source:
    """A table whose rows stand for messages."""

    table: sa.Table
    key: tuple[str, ...]
    """The first column is the run's id."""
    sent_at: str
    order: str

    @property
    def is_unsent(self) -> list[sa.ColumnElement[bool]]:
        is_ready = [upkeep.has_status("ready")] if self.table is steps else []
        return [*is_ready, self.table.c[self.sent_at] == _ZERO]

    def in_lane(self, suffix: str = "") -> list[sa.ColumnElement[bool]]:
        own = (self.table.c[name] == sa.bindparam(name + suffix) for name in ("queue", "rank"))
        return [*self.is_unsent, *own]


_SOURCES = (
    _Source(steps, ("run_id", "number"), "sent_at", "since"),
    _Source(runs, ("id",), "woken_at", "updated_at"),
    _Source(notices, ("run_id", "token"), "sent_at", "run_id"),
)


def hold(tx: Transaction, unsent: Sequence[Sent]) -> None:
    """Put in the backlog what this transaction has marked as sent."""
    for sent in unsent:
        if sent.step is not None:
            tx.update(steps, {"run_id": sent.run_id, "number": sent.step}, {"sent_at": UNSENT})
    if run_ids := [sent.run_id for sent in unsent if sent.step is None]:
        for source in _SOURCES[1:]:
            run_id, sent_at = source.table.c[source.key[0]], source.table.c[source.sent_at]
            # Only its own rows have its time, so this waits for no lock.
            ours = sa.update(source.table).where(run_id.in_(run_ids), sent_at == tx.now)
            tx.execute(ours.values({sent_at: UNSENT}))


class Backlog:
    """One process's view of the backlog. It remembers whose turn it is in each lane."""

    def __init__(self) -> None:
        self._last_served: dict[Lane, str] = {}
        self._sources: dict[Lane, list[_Source]] = {}

    def lanes_with_work(self, tx: Transaction, lanes: Collection[Lane]) -> set[Lane]:
        given = {f"queue{n}": queue for n, (queue, _) in enumerate(lanes)}
        given |= {f"rank{n}": rank for n, (_, rank) in enumerate(lanes)}  # type: ignore[misc]
        found = iter(tx.execute(_any_unsent(len(lanes)), given).one())
        self._sources = {lane: [source for source in _SOURCES if next(found)] for lane in lanes}
        return {lane for lane, sources in self._sources.items() if sources}

    def take(self, tx: Transaction, lane: Lane, room: int) -> tuple[list[Sent], bool]:
        """Mark up to `room` as sent. Returns their messages, and whether that used up the room."""
        taken: list[Sent] = []
        drained: set[str] = set()
        while (left := room - len(taken)) > 0:
            names = [
                n for n in self._next_tenants(tx, lane, left + len(drained)) if n not in drained
            ]
            if not (names := names[:left]):
                break
            share = left // len(names)
            found = self._take_shares(tx, lane, names, share)
            drained |= {name for name in names if len(found[name]) < share}
            taken += filter(None, itertools.chain(*itertools.zip_longest(*map(found.get, names))))  # type: ignore[arg-type]
            self._last_served[lane] = names[-1]
        return list(dict.fromkeys(taken)), len(taken) >= room

    def _next_tenants(self, tx: Transaction, lane: Lane, most: int) -> list[str]:
        """Those after the one that was served last, going round to the first."""

        def starting_at(start: str) -> list[str]:
            given = {"queue": lane[0], "rank": lane[1], "start": start, "most": most}
            return list(tx.execute(_tenants(*self._sources[lane]), given).scalars())

        last = self._last_served.get(lane)
        names = [name for name in starting_at(last or "") if name != last]
        if last is not None and len(names) < most:
            names += starting_at("")
        return list(dict.fromkeys(names))

    def _take_shares(
        self, tx: Transaction, lane: Lane, names: list[str], share: int
    ) -> dict[str, list[Sent]]:
        # A tenant's steps and wake-ups alternate. By age, its first run would not get a step until
        # all of its ten thousand had begun.
        sources = random.Random(tx.now).sample(self._sources[lane], len(self._sources[lane]))
        lines: defaultdict[str, list[tuple[int, int, tuple[Any, ...]]]] = defaultdict(list)
        for number, source in enumerate(sources):
            for name, keys in _oldest(tx, source, lane, names, share).items():
                lines[name] += [(place, number, key) for place, key in enumerate(keys)]
        chosen = {name: sorted(lines[name])[:share] for name in names}
        marked = [
            _mark_sent(
                tx, source, [k for line in chosen.values() for _, n, k in line if n == number]
            )
            for number, source in enumerate(sources)
        ]
        return {
            name: [
                Sent(key[0], key[1] if sources[n].table is steps else None, *lane, name)
                for _, n, key in line
                if key in marked[n]
            ]
            for name, line in chosen.items()
        }


@functools.cache
def _any_unsent(lanes: int) -> sa.Executable:
    parts = ((source.table, source.in_lane(str(n))) for n in range(lanes) for source in _SOURCES)
    return sa.select(*(skip_scan.has_any(*part) for part in parts))


@functools.cache
def _tenants(*sources: _Source) -> sa.Select[Any]:
    return skip_scan.tenants_in(*((source.table, source.in_lane()) for source in sources))


def _oldest(
    tx: Transaction, source: _Source, lane: Lane, names: list[str], share: int
) -> dict[str, list[tuple[Any, ...]]]:
    given = {"queue": lane[0], "rank": lane[1], "share": share, "now": tx.now}
    if tx.connection.dialect.name == "sqlite":  # which has no LATERAL, and no round trips
        results = [tx.execute(_line_of_one(source), given | {"name": name}) for name in names]
    else:
        results = [tx.execute(_lines(source), given | {"names": names})]
    found = defaultdict(list)
    for name, _, *key in itertools.chain(*results):
        found[name].append(tuple(key))
    return found


def _line(source: _Source, tenant: sa.ColumnElement[str]) -> sa.Select[Any]:
    table, is_for_workers = source.table, upkeep.is_for_workers(_NOW)
    if table is not runs:
        of_run = sa.select(is_for_workers).where(runs.c.id == table.c.run_id)
        is_for_workers = of_run.correlate(table).scalar_subquery()  # so that it is never a join
    order = table.c[source.order]
    query = sa.select(table.c.tenant, order.label("age"), *(table.c[name] for name in source.key))
    query = query.where(*source.in_lane(), table.c.tenant == tenant, is_for_workers)
    return query.order_by(order).limit(_SHARE)


@functools.cache
def _line_of_one(source: _Source) -> sa.Select[Any]:
    return _line(source, sa.bindparam("name"))


@functools.cache
def _lines(source: _Source) -> sa.Select[Any]:
    given = sa.func.unnest(sa.bindparam("names", type_=postgresql.ARRAY(sa.String)))
    names = given.table_valued("name").render_derived()
    line = _line(source, names.c.name).correlate(names).lateral()
    return sa.select(line).select_from(names.join(line, sa.true())).order_by(line.c.age)


def _mark_sent(tx: Transaction, source: _Source, keys: list[tuple[Any, ...]]) -> set[Any]:
    """Mark those of these rows that nobody else has locked or marked, and return their keys."""
    if not keys:
        return set()
    key = [source.table.c[name] for name in source.key]
    query = sa.select(*key).where(sa.tuple_(*key).in_(keys), key[0].in_({k[0] for k in keys}))
    query = query.add_columns(sa.and_(*source.is_unsent))
    locked = tx.execute(query.with_for_update(skip_locked=True, key_share=True))
    if found := {tuple(row[:-1]) for row in locked if row[-1]}:
        columns: dict[str, Any] = {source.sent_at: tx.now}
        columns |= {"version": new_version()} if source.table is runs else {}
        chosen = sa.tuple_(*key).in_(found), key[0].in_({k[0] for k in found})
        tx.execute(sa.update(source.table).where(*chosen).values(columns))
    return found
