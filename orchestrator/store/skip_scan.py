"""Listing the tenants in partial indexes, at one lookup each, however many rows each has."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

Part = tuple[sa.FromClause, Sequence[sa.ColumnElement[bool]]]
"""A table, and the conditions of an index that has `tenant` as its next column."""

_ONE: sa.ColumnElement[int] = sa.literal_column("1")


def tenants_in(*parts: Part) -> sa.Select[Any]:
    """The query for the tenants from `:start` on, in order: `:most` of them, and one more."""
    found = sa.union(*(_hops(*part) for part in parts)).subquery()
    return (
        sa.select(found).order_by(found.c.tenant).limit(sa.bindparam("most", type_=sa.Integer) + 1)
    )


def has_any(
    table: sa.FromClause, conditions: Sequence[sa.ColumnElement[bool]]
) -> sa.ColumnElement[bool]:
    """Not EXISTS, for which a planner that expects many matches scans the whole table."""
    return _first(table, *conditions).scalar_subquery().is_not(None)


def _first(table: sa.FromClause, *conditions: sa.ColumnElement[bool]) -> sa.Select[Any]:
    return sa.select(table.c.tenant).where(*conditions).order_by(table.c.tenant).limit(_ONE)


def _hops(table: sa.FromClause, conditions: Sequence[sa.ColumnElement[bool]]) -> sa.Select[Any]:
    def first(since: sa.ColumnElement[bool]) -> sa.Select[Any]:
        return _first(table, *conditions, since)

    start = first(table.c.tenant >= sa.bindparam("start", type_=sa.String)).scalar_subquery()
    hops = sa.select(start.label("tenant"), _ONE.label("hop")).cte(recursive=True)
    following = first(table.c.tenant > hops.c.tenant).correlate(hops).scalar_subquery()
    goes_on = hops.c.tenant.is_not(None), hops.c.hop <= sa.bindparam("most", type_=sa.Integer)
    hops = hops.union_all(sa.select(following, hops.c.hop + _ONE).where(*goes_on))
    return sa.select(hops.c.tenant).where(hops.c.tenant.is_not(None))
