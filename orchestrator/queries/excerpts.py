"""A stretch of a run's transcript, read without loading the rest of its log."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.events import Event, NestedStarted, ToolCalled
from orchestrator.core.log import Log
from orchestrator.core.transcript import MessageReceived, transcript
from orchestrator.store import windows
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams.crew.events import (
    TaskCompleted,
    TaskDrafted,
    VoteCast,
    VoteOpened,
    draft_at,
)
from orchestrator.teams.kinds import KINDS
from orchestrator.teams.scopes import ROOT

ENTRIES = 50
MOST_WATCHED = 100
# A transcript shows these types. The others are bookkeeping, which only `logs` and the API show.
_SHOWN = (
    *("run:started", "run:paused", "run:resumed", "run:amended", "run:failed", "run:cancelled"),
    *("message:received", "tool:called", "call:repeated", "request:answered", "stop:requested"),
    *("nested:ended", "model:unavailable", "callback:failed", "context:trimmed"),
    "context:summarised",
    *("step:retrying", "step:lost", "step:failed", "call:reported_late", "state:dropped"),
    *("model:truncated", "mcp:unavailable", "mcp:reopened", "state:clashed"),
    *("wait:started", "wait:ended", "signal:received", "children:started"),
    *dict.fromkeys(fact.type for kind in KINDS.values() for fact in kind.transcript_events),
)
_BESIDE_A_JOURNAL = tuple(
    name
    for name in _SHOWN
    if name not in ("tool:called", "wait:started", "wait:ended", "children:started")
)


@dataclass(frozen=True)
class Window:
    """The part of a transcript that is wanted. With no bounds, that is its end."""

    since: int | None = None
    """The window begins after this event."""
    upto: int | None = None
    """The window ends with this event."""
    has: int | None = None
    """The reader has the entries up to this event, and wants only what is new."""
    watched: Sequence[int] = ()
    """The entries that the reader has, and wants again since they may have changed."""


@dataclass(frozen=True)
class TranscriptEntry:
    event: Event
    arguments: Any = None
    result: Any = None
    """`arguments` and `result` are set only for a tool call."""
    verdict: str | None = None
    """For a draft of a completed task, this is `won`, `accepted`, `same` or `unused`."""
    voted_for: str | None = None
    """For a vote, this is the author of the draft that got it."""
    fork_at: int | None = None
    """The event from which a fork has the transcript up to here, or None if there is none."""


@dataclass(frozen=True)
class Section:
    """What one team did, with a section inside for each team that is nested in it."""

    scope: int
    name: str = ""
    kind: str = ""
    items: "list[TranscriptEntry | Section]" = field(default_factory=list)


@dataclass(frozen=True)
class Excerpt:
    section: Section
    since: int
    upto: int
    """The excerpt covers the events after `since`, and up to `upto`."""
    has_later: bool
    watched: list[int]
    """The entries that later events may change or move."""


def excerpt(tx: Transaction, row: RunRow, window: Window, *, with_calls: bool = True) -> Excerpt:
    since, upto, events = _stretch(tx, row, window, _SHOWN if with_calls else _BESIDE_A_JOURNAL)
    if window.watched:
        events = _in_order([*windows.numbered(tx, row.id, window.watched), *events])
    entries = _entries(tx, row, events)
    section = _in_sections(tx, row, entries)
    return Excerpt(section, since, upto, upto < row.last_event, _watched(entries)[-MOST_WATCHED:])


def entry(tx: Transaction, row: RunRow, event_id: int) -> TranscriptEntry | None:
    return next(iter(_entries(tx, row, windows.numbered(tx, row.id, [event_id]))), None)


def _stretch(
    tx: Transaction, row: RunRow, window: Window, types: Sequence[str]
) -> tuple[int, int, list[Event]]:
    """Return the window's bounds and its events.

    It reads twice as much as is shown, to find a bound that parts no turn from its messages.
    """
    most, after = 2 * ENTRIES, window.since if window.has is None else window.has
    if after is not None:
        events = _in_order(windows.first_of_types(tx, row.id, types, after=after, limit=most))
        events = [event for event in events if event.id <= row.last_event]
        bounds = [at for at in _bounds(events) if at >= ENTRIES]
        count = next(iter(bounds), len(events)) if window.has is None else len(events)
        is_all = count == len(events) < most
        upto = row.last_event if is_all else max(event.id for event in events[:count])
        return window.since or 0, upto, events[:count]
    upto = min(window.upto or row.last_event, row.last_event)
    events = _in_order(windows.of_types(tx, row.id, types, upto=upto, last=most))
    start = max((at for at in _bounds(events) if at <= len(events) - ENTRIES), default=0)
    if start:
        return max(event.id for event in events[:start]), upto, events[start:]
    return min(event.id for event in events) - 1, upto, events


def _in_order(events: list[Event]) -> list[Event]:
    """Order events as a result does: a message that was sent during a turn follows that turn."""
    said = defaultdict(list)
    for event in events:
        if isinstance(event.data, MessageReceived):
            said[event.scope].append(event)
    places = {event.id: (event.id, 0) for event in events}
    for messages in said.values():
        numbers = {f"m{event.id}": event.id for event in messages}
        order = [numbers[m.id] for m in transcript(Log(messages)) if m.id in numbers]
        for position, latest in enumerate(accumulate(order, max)):
            places[order[position]] = (latest, position)
    return sorted(events, key=lambda event: places[event.id])


def _bounds(events: list[Event]) -> list[int]:
    """Return each count of leading entries that were all stored before all of the others."""
    ids = [event.id for event in events]
    stored = sorted(ids)
    return [at + 1 for at, latest in enumerate(accumulate(ids, max)) if latest == stored[at]]


def _entries(tx: Transaction, row: RunRow, events: list[Event]) -> list[TranscriptEntry]:
    calling = {(e.data.step, e.data.place) for e in events if isinstance(e.data, ToolCalled)}
    starts = sorted(windows.calls_at(tx, row.id, calling), key=lambda call: bool(call.outcome))
    calls = {(call.step, call.place): call for call in starts}
    verdicts, fork_points = _verdicts(tx, row, events), _fork_points(events)
    chosen = {event.data.draft for event in events if isinstance(event.data, VoteCast)}
    ballot = windows.numbered(tx, row.id, chosen)

    def entry(event: Event) -> TranscriptEntry:
        fact = event.data
        if isinstance(fact, VoteCast):
            return TranscriptEntry(event, voted_for=draft_at(ballot, fact.draft).agent)
        if not isinstance(fact, ToolCalled) or not (call := calls.get((fact.step, fact.place))):
            return TranscriptEntry(
                event, verdict=verdicts.get(event.id), fork_at=fork_points.get(event.id)
            )
        # A retry forgets the failure, and stores its own outcome in the same place.
        record = jsontext.decode(call.outcome or "{}")
        result = record.get("error", {}).get("message") if fact.failed else record.get("value")
        return TranscriptEntry(event, jsontext.decode(call.request), result)

    return [entry(event) for event in events]


def _fork_points(events: list[Event]) -> dict[int, int]:
    stored = sorted(event.id for event in events)
    points = {events[count - 1].id: stored[count - 1] for count in _bounds(events)}
    messages = [event for event in events if isinstance(event.data, MessageReceived)]
    for one, following in pairwise(messages):
        if one.time == following.time:  # one step stored both, and a fork takes a step whole
            points.pop(one.id, None)
    return points


def _verdicts(tx: Transaction, row: RunRow, events: list[Event]) -> dict[int, str]:
    drafts = {e.id: (e.scope, e.data) for e in events if isinstance(e.data, TaskDrafted)}
    if not drafts:
        return {}
    types, kept, voted = (TaskCompleted.type, VoteOpened.type), {}, set[int]()
    for event in windows.of_types(tx, row.id, types, after=min(drafts), upto=row.last_event):
        if isinstance(event.data, TaskCompleted):
            kept[event.scope, event.data.task] = event.data.draft
        elif isinstance(event.data, VoteOpened):
            voted.update(event.data.drafts)
    best = {
        at: kept[key] for at, (scope, it) in drafts.items() if (key := (scope, it.task)) in kept
    }
    winners = windows.numbered(tx, row.id, set(best.values()))

    def verdict(number: int) -> str:
        if best[number] == number:
            return "won" if number in voted else "accepted"
        is_same = drafts[number][1].text() == draft_at(winners, best[number]).text()
        return "same" if is_same else "unused"

    return {number: verdict(number) for number in best}


def _watched(entries: list[TranscriptEntry]) -> list[int]:
    """Return the drafts that await a verdict, and the sent messages that a turn may yet precede.

    A message that a turn has preceded is settled. If it were read again without that turn, it would
    get a fork point that leaves the turn out.
    """
    undecided, sent = [], defaultdict[int, list[int]](list)
    for each in sorted(entries, key=lambda entry: entry.event.id):
        event, fact = each.event, each.event.data
        if isinstance(fact, TaskDrafted) and each.verdict is None:
            undecided.append(event.id)
        elif isinstance(fact, MessageReceived) and fact.sent:
            sent[event.scope].append(event.id)
        elif isinstance(fact, MessageReceived):
            sent[event.scope].clear()
    return sorted([*undecided, *(number for numbers in sent.values() for number in numbers)])


def _in_sections(tx: Transaction, row: RunRow, entries: list[TranscriptEntry]) -> Section:
    sections, openings = {ROOT: Section(ROOT)}, {}
    if any(entry.event.scope for entry in entries):
        for event in windows.of_types(tx, row.id, [NestedStarted.type], upto=row.last_event):
            assert isinstance(event.data, NestedStarted)
            openings[event.data.child] = (event.scope, event.data)

    def section(scope: int) -> Section:
        if scope not in sections:
            parent, started = openings[scope]
            sections[scope] = Section(scope, started.name, started.kind)
            section(parent).items.append(sections[scope])
        return sections[scope]

    for each in entries:
        section(each.event.scope).items.append(each)
    return sections[ROOT]
