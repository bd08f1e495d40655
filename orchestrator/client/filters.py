"""Checking which runs a caller means."""

from collections.abc import Collection, Mapping
from typing import TypedDict, cast

from orchestrator.client.admission import checked_id
from orchestrator.client.placement import Span, checked_labels, span
from orchestrator.core.errors import UsageError, unknown
from orchestrator.core.result import STATUSES, Status
from orchestrator.core.text import as_choice
from orchestrator.store.searches import Filter


class Filters(TypedDict, total=False):
    status: str | Collection[str] | None
    team: str | None
    labels: Mapping[str, str] | None
    """It must have all of them."""
    error_code: str | None
    older_than: Span | None
    newer_than: Span | None
    """Since it was submitted."""


def filter_of(given: Filters) -> Filter:
    for name in given.keys() - Filters.__optional_keys__:
        raise UsageError(unknown("filter", name, Filters.__annotations__))
    status = given.get("status")
    statuses = (
        list(status or ())
        if isinstance(status, Collection | None) and not isinstance(status, str)
        else [status]
    )
    statuses = [as_choice(name, STATUSES) for name in statuses]
    for name in statuses:
        if name not in STATUSES:
            raise UsageError(unknown("status", str(name), STATUSES))
    team, code = given.get("team"), given.get("error_code")
    older, newer = given.get("older_than"), given.get("newer_than")
    return Filter(
        statuses=cast(list[Status], statuses),
        team=None if team is None else checked_id("the team", team),
        labels=checked_labels(given.get("labels")),
        error_code=None if code is None else checked_id("the error code", code).upper(),
        older_than=None if older is None else span("older_than", older),
        newer_than=None if newer is None else span("newer_than", newer),
    )
