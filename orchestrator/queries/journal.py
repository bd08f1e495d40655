"""A page of a workflow's calls, read without loading the rest of its journal."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from orchestrator.core import jsontext
from orchestrator.core.requests import RequestOpened
from orchestrator.engine.step.entries import order_of, with_outcome
from orchestrator.store import calls, requests, runs, steps, windows
from orchestrator.store.tables import CallRow, RunRow, StepRow
from orchestrator.store.transaction import Transaction

_PAGE = 50

State = Literal["done", "failed", "cancelled", "running", "waiting", "in_doubt", "stopped"]
Place = tuple[int, str]


@dataclass(frozen=True)
class Call:
    step: int
    place: str
    kind: str
    name: str
    state: State
    is_started: bool
    """False for a call that has only been reached, as one that awaits its approval has."""
    starts: int
    started_at: datetime
    seconds: float | None
    until: datetime | None
    request: Any
    """A tool's arguments, or the prompt with which a person was asked."""
    outcome: dict[str, Any]
    """This has its `value` or its `error`, once it has either."""

    @property
    def depth(self) -> int:
        return len(order_of(self.place)) - 1


@dataclass(frozen=True)
class JournalPage:
    calls: list[Call]
    first: int
    last: int
    """The page has the starts after the `first`, up to the `last`, and the calls around them."""
    total: int
    size: int = _PAGE


def page(tx: Transaction, run: RunRow, upto: int | None, dead: Collection[int]) -> JournalPage:
    """Return the calls up to a start, or the newest. `dead` are the steps whose worker is gone."""
    total = windows.count_starts(tx, run.id)
    last = min(upto or total, total)
    first = max(last - _PAGE, 0)
    started = windows.places_started(tx, run.id, first, last, total) if total else ()
    places = {(step, outer) for step, place in started for outer in calls.places_around(place)}
    return JournalPage(_calls(tx, run, places, dead), first, last, total)


def find(tx: Transaction, run: RunRow, step: int, place: str) -> Call | None:
    return next(iter(_calls(tx, run, {(step, place)}, ())), None)


def _calls(tx: Transaction, run: RunRow, places: set[Place], dead: Collection[int]) -> list[Call]:
    by_place = defaultdict[Place, list[CallRow]](list)
    for row in windows.calls_at(tx, run.id, places):
        if row.parent is not None:
            by_place[row.step, row.place].append(row)
    unfinished = {step.number: step for step in steps.unfinished(tx, run.id)}
    asking = requests.of_run(tx, run.id, "open") if run.open_requests else []
    held_up = {(r.step, outer) for r in asking for outer in calls.places_around(r.place or "")}
    prompts = _prompts(tx, run, [key for key, rows in by_place.items() if rows[0].kind == "ask"])

    def call(key: Place, rows: list[CallRow]) -> Call:
        row, step = with_outcome(rows) or rows[-1], unfinished.get(key[0])
        is_ended = row.outcome is not None and row.finished_at is not None
        return Call(
            step=row.step,
            place=row.place,
            kind=row.kind,
            name=calls.unescaped(row.name),
            state=_state(row, step, is_held_up=key in held_up, is_dead=row.step in dead),
            is_started=bool(row.epoch or row.outcome or row.due_at),
            starts=sum(each.epoch > 0 for each in rows),
            started_at=runs.moment(rows[0].started_at),
            seconds=(row.finished_at or 0) - rows[0].started_at if is_ended else None,
            until=runs.moment(row.due_at) if row.due_at else None,
            request=jsontext.decode(row.request) if row.kind == "tool" else prompts.get(key),
            outcome=jsontext.decode(row.outcome or "{}"),
        )

    in_order = sorted(by_place, key=lambda key: (key[0], order_of(key[1]), key[1]))
    return [call(key, by_place[key]) for key in in_order]


def _state(row: CallRow, step: StepRow | None, *, is_held_up: bool, is_dead: bool) -> State:
    if row.cancelled_after is not None:
        return "cancelled"
    if row.outcome is not None or row.failed:  # a retry forgets the error, and keeps the flag
        return "failed" if row.failed else "done"
    is_at_work = step and step.status == "running" and step.epoch == row.epoch and not is_dead
    if row.in_doubt and (is_held_up or not is_at_work):
        return "in_doubt"
    if step is None:
        return "stopped"
    if is_held_up or row.kind in calls.TIMED_WAITS or step.status in ("asking", "sleeping"):
        return "waiting"
    return "running" if is_at_work else "stopped"


def _prompts(tx: Transaction, run: RunRow, asks: list[Place]) -> dict[Place, str]:
    """An ask stores only its prompt's digest. If it asked a person, its request has the words."""
    found = windows.requests_at(tx, run.id, [f"{place}.1" for _, place in asks])
    places = {row.opened: (row.step or 0, (row.place or "").removesuffix(".1")) for row in found}
    return {
        places[event.id]: event.data.question.prompt
        for event in windows.numbered(tx, run.id, places)
        if isinstance(event.data, RequestOpened) and event.data.question.kind == "input"
    }
