"""The filters and page limits with which a caller lists runs."""

from collections.abc import Callable, Collection, Mapping
from typing import TypedDict, cast

from orchestrator.client.backend import Backend
from orchestrator.core.errors import UsageError, unknown
from orchestrator.core.result import STATUSES, Status
from orchestrator.core.text import as_choice
from orchestrator.engine.run.admission import checked_id
from orchestrator.engine.run.placement import Span, checked_labels, checked_tenant, span
from orchestrator.store import searches
from orchestrator.store.searches import Filter
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

MAX_PAGE = 10_000


class Filters(TypedDict, total=False):
    status: str | Collection[str] | None
    team: str | None
    tenant: str | None
    labels: Mapping[str, str] | None
    """A run must have all of these labels."""
    error_code: str | None
    older_than: Span | None
    newer_than: Span | None
    """Both ages are counted from when the run was submitted."""
    stalled: Span | None
    """Only runs that should be going on, and have made no progress for this long."""
    children: bool
    """Whether to include child runs. Default: only roots."""
    parent: str | None
    """Only the children of the run with this id."""


def page_of(
    backend: Backend, limit: int | None, after: str | None, filters: Filters
) -> Callable[[Transaction], list[RunRow]]:
    """Check the arguments, and return a query for that page of runs, newest first."""
    wanted, limit = filter_of(filters), checked_limit(limit)
    last = None if after is None else backend.read(checked_id("after", after), lambda _, row: row)
    return lambda tx: searches.newest(tx, wanted, limit, last)


def children_page(
    backend: Backend,
    parent: str,
    status: str | Collection[str] | None,
    limit: int | None,
    after: str | None,
) -> Callable[[Transaction], list[str]]:
    """Check the arguments, and return a query for the ids of that page of a run's children."""
    wanted, limit = filter_of({"parent": parent, "status": status}), checked_limit(limit)
    last = None if after is None else backend.row(checked_id("after", after))
    if last and last.parent_id != parent:
        raise UsageError(f"after: run {after!r} is no child of run {parent!r}. Give one that is.")
    return lambda tx: searches.children_of(tx, wanted, limit, last)


def checked_limit(limit: int | None) -> int | None:
    if limit is not None and not (isinstance(limit, int) and 1 <= limit <= MAX_PAGE):
        raise UsageError(f"a limit of {limit!r} can't be used. Give 1 to {MAX_PAGE:,}.")
    return limit


def filter_of(given: Filters) -> Filter:
    for name in given.keys() - Filters.__optional_keys__:
        raise UsageError(unknown("filter", name, Filters.__annotations__))
    status = given.get("status")
    is_one = isinstance(status, str) or not isinstance(status, Collection | None)
    statuses = [as_choice(name, STATUSES) for name in ([status] if is_one else status or ())]
    for name in statuses:
        if name not in STATUSES:
            raise UsageError(unknown("status", str(name), STATUSES))
    team, code = given.get("team"), given.get("error_code")
    older, newer = given.get("older_than"), given.get("newer_than")
    return Filter(
        statuses=cast(list[Status], statuses),
        team=None if team is None else checked_id("the team", team),
        tenant=None if (tenant := given.get("tenant")) is None else checked_tenant(tenant),
        labels=checked_labels(given.get("labels")),
        error_code=None if code is None else checked_id("the error code", code).upper(),
        older_than=None if older is None else span("older_than", older),
        newer_than=None if newer is None else span("newer_than", newer),
        stalled=None if (stalled := given.get("stalled")) is None else span("stalled", stalled),
        children=bool(given.get("children")),
        parent=None if (parent := given.get("parent")) is None else checked_id("parent", parent),
    )
