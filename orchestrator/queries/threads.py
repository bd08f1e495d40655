"""Where a conversation stands, for a chat client that sends its whole history each time."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.core.events import Event
from orchestrator.core.messages import USER
from orchestrator.core.requests import Request, RequestAnswered
from orchestrator.store import conversations, requests, runs, windows
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction


@dataclass(frozen=True)
class Standing:
    exists: bool = False
    is_held_up: bool = False
    """Whether its present run is waiting or paused, so that a new one would not start."""
    known_id: str | None = None
    known_run: str = ""
    """The last of the given submits that it has had, and the run which that started or answered."""


def standing(tx: Transaction, tenant: str, name: str, ids: Sequence[str]) -> Standing:
    if (found := conversations.named(tx, tenant, name)) is None:
        return Standing()
    current = conversations.current(tx, found)
    is_held_up = current is not None and current.status in ("waiting", "paused")
    for each in reversed(ids):
        if (run := runs.find(tx, each)) and run.conversation == found.key:
            return Standing(True, is_held_up, each, each)
        if answer := conversations.answer(tx, found.key, each):
            return Standing(True, is_held_up, each, answer.run_id)
    return Standing(True, is_held_up)


def has(tx: Transaction, tenant: str, name: str, run: RunRow) -> bool:
    found = conversations.named(tx, tenant, name)
    return found is not None and run.conversation == found.key


def last_answered(tx: Transaction, run: RunRow) -> list[Request]:
    """The request in the run's tree that a message has answered last, if any."""
    own = windows.of_types(tx, run.id, [RequestAnswered.type], upto=run.last_event)
    below = requests.events_below(tx, run) if run.has_children else []
    found: list[tuple[str, Event]] = [(run.id, event) for event in own]
    found += [(run_id, event) for run_id, _, event in below]
    for run_id, event in reversed(sorted(found, key=lambda each: each[1].time)):  # noqa: C413
        if isinstance(event.data, RequestAnswered) and event.data.by == USER:
            [row] = windows.requests_named(tx, run_id, event.data.request)
            return [requests.request_of(row, runs.event(tx, run_id, row.opened), ())]
    return []


def position_at(tx: Transaction, run: RunRow, asked: Sequence[Request]) -> int:
    """The run's last event when the newest of these requests, its own or a child's, was opened."""

    def position(request: Request) -> int:
        if request.run_id == run.id:
            return windows.requests_named(tx, run.id, request.id)[0].opened
        log = runs.log(tx, run.id, upto=run.last_event)
        return max((event.id for event in log if event.time <= request.opened_at), default=0)

    return max(map(position, asked), default=0)
