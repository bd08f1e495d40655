"""Listing the tenants in partial indexes, at one lookup each, however many rows each has."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

Part = tuple[sa.FromClause, Sequence[sa.ColumnElement[bool]]]
"""A table, and the conditions of an index that has `tenant` as its next column."""


def tenants_in(*parts: Part) -> sa.Select[Any]:
    """The query for the tenants from `:start` on, in order: `:most` of them, and one more."""
    found = sa.union(*(_hops(*part) for part in parts)).subquery()
    return (
        sa.select(found).order_by(found.c.tenant).limit(sa.bindparam("most", type_=sa.Integer) + 1)
    )


def _hops(table: sa.FromClause, conditions: Sequence[sa.ColumnElement[bool]]) -> sa.Select[Any]:
    def first(since: sa.ColumnElement[bool]) -> sa.Select[Any]:
        return sa.select(table.c.tenant).where(*conditions, since).order_by(table.c.tenant).limit(1)

    start = first(table.c.tenant >= sa.bindparam("start", type_=sa.String)).scalar_subquery()
    hops = sa.select(start.label("tenant"), sa.literal_column("1").label("hop")).cte(recursive=True)
    following = first(table.c.tenant > hops.c.tenant).correlate(hops).scalar_subquery()
    goes_on = hops.c.tenant.is_not(None), hops.c.hop <= sa.bindparam("most", type_=sa.Integer)
    hops = hops.union_all(sa.select(following, hops.c.hop + sa.literal_column("1")).where(*goes_on))
    return sa.select(hops.c.tenant).where(hops.c.tenant.is_not(None))
