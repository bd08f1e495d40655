"""The one fold from a run's log to its flows' state. The coordinator and forks both use it.

Besides events, flows are told of *holds*. A client that changes a run, such as by sending it a
message, may do so while no process is executing it. The flows must then take in the change, but
start no work and let no clock run. So the client puts them on hold, and the next process that
coordinates the run releases them.

A hold is no event, since users should not see it in their logs. It is recorded in `runs.holds`,
with its position among the events.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from orchestrator.core import jsontext
from orchestrator.core.definitions.team import Team
from orchestrator.core.events import Event, Held
from orchestrator.store import runs
from orchestrator.store.tables import RunRow
from orchestrator.teams import nested_flows
from orchestrator.teams.nested_flows import Scoped
from orchestrator.teams.scopes import Scopes


class HoldChange(NamedTuple):
    """The start of a hold, or its release."""

    after: int
    """The last event that the flows had read."""
    unbegun: bool | None = None
    """The `Held.unbegun` of a hold that starts, or None for a release."""


def hold_changes(run: RunRow) -> list[HoldChange]:
    return [HoldChange(*change) for change in jsontext.decode(run.holds or "[]")]


def fold(
    scopes: Scopes,
    events: Iterable[Event],
    holds: Iterable[HoldChange],
    *,
    team_at: Callable[[int], Team],
    time_at: Callable[[int], float],
) -> Iterator[tuple[Event | HoldChange, list[Scoped]]]:
    """Give the flows each event and hold in order, and yield it with the commands that it caused.

    This changes `scopes`. For an event's id, `team_at` gives the team from that event on, and
    `time_at` gives the time at which the flows read it.
    """
    in_order: Iterable[Event | HoldChange] = heapq.merge(events, holds, key=_position)
    for item in in_order:
        if isinstance(item, Event):
            yield item, nested_flows.decide(team_at(item.id), scopes, item, time_at(item.id))
            continue
        team, now = team_at(item.after), time_at(item.after + 1)
        marker = Event.of(Held(unbegun=bool(item.unbegun)), item.after, runs.moment(now))
        tell = nested_flows.release if item.unbegun is None else nested_flows.decide
        yield item, tell(team, scopes, marker, now)


def _position(item: Event | HoldChange) -> float:
    return item.id if isinstance(item, Event) else item.after + 0.5
