"""What each run adds to its conversation, and how a later run reads that back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from orchestrator.core.conversations import (
    NOT_SHOWN,
    ConversationJoined,
    Entry,
    HistorySummarised,
    entries_in,
)
from orchestrator.core.definitions.team import Team
from orchestrator.core.events import Event, RunCancelled, start_of
from orchestrator.core.log import Log
from orchestrator.core.messages import USER
from orchestrator.core.requests import Question, RequestAnswered, RequestOpened
from orchestrator.core.transcript import MessageReceived, transcript
from orchestrator.engine.run.cache import Cache
from orchestrator.store import conversations, requests, runs
from orchestrator.store.conversations import Pointer
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams import views
from orchestrator.teams.kinds import KINDS
from orchestrator.teams.scopes import ROOT

T = TypeVar("T")

_BYTES_AN_ENTRY = 1000


def said_in(tx: Transaction, run: RunRow, team: Team, log: Log) -> list[Pointer]:
    """The run's part of its conversation, in order: messages, questions, and how it ended."""
    own = views.view(log, ROOT)
    opening = range(len(entries_in(log[0], run.id, run.team)))
    turns = {e.data.message.id: e for e in own if isinstance(e.data, MessageReceived)}
    events = [turns[said.id] for said in transcript(own) if said.id in turns]
    said = [Pointer(run.id, run.team, event) for event in events]
    for asked in _questions_and_answers(tx, run, team, log):
        later = (at for at, each in enumerate(said) if _is_before(asked, each))
        said.insert(next(later, len(said)), asked)
    ending = [log[at - 1]] if (at := KINDS[team.kind].output_at(own)) else []
    ending += [e for e in own if isinstance(e.data, RunCancelled) and not e.data.interrupted]
    return [
        *(Pointer(run.id, run.team, log[0], part) for part in opening),
        *said,
        *(Pointer(run.id, run.team, event) for event in ending),
    ]


def _is_before(one: Pointer, other: Pointer) -> bool:
    if one.run_id == other.run_id:
        return one.event.id < other.event.id
    return one.event.time < other.event.time


def is_for(question: Question, sender: str) -> bool:
    """Whether a message can answer it. A customer's "yes" must not pass for a manager's."""
    return question.kind == "input" and question.agent in (None, USER, sender)


def _questions_and_answers(tx: Transaction, run: RunRow, team: Team, log: Log) -> Iterator[Pointer]:
    """A chat's own questions are left out, since its flow makes messages of their answers."""
    own = (Pointer(run.id, run.team, event) for event in log)
    below = [Pointer(*each) for each in requests.events_below(tx, run)] if run.has_children else []
    sender, asked = start_of(log).sender, set()
    for each in (*own, *below):
        fact = each.event.data
        if isinstance(fact, RequestOpened) and is_for(fact.question, sender):
            is_own = each.run_id == run.id and each.event.scope == ROOT and fact.step is None
            if not (is_own and team.has_transcript):
                asked.add(fact.request)
                yield each
        elif isinstance(fact, RequestAnswered) and fact.request in asked:
            yield each


def entries_at(pointers: Sequence[Pointer]) -> list[Entry]:
    """An event with many parts is read only once."""
    found, of_event = [], list[Entry]()
    for pointer in pointers:
        if not (pointer.part and of_event):
            of_event = entries_in(pointer.event, pointer.run_id, pointer.team)
        found.append(of_event[pointer.part])
    return found


def entries_for_agents(pointers: Sequence[Pointer]) -> list[Entry]:
    """Like `entries_at`, but a file for which a run has failed can't fail each later one too."""
    return [
        tuple(said.without(said.files, NOT_SHOWN) for said in entry)
        if pointer.had_unusable_file
        else entry
        for pointer, entry in zip(pointers, entries_at(pointers), strict=True)
    ]


def joining_in(log: Log) -> tuple[Event, ConversationJoined] | None:
    return next(iter(log.gather(_joinings)), None)


def _joinings(event: Event) -> Sequence[tuple[Event, ConversationJoined]]:
    return ((event, event.data),) if type(event.data) is ConversationJoined else ()


@dataclass(frozen=True)
class Stretch:
    """Some of a conversation's entries, as a process has cached them."""

    first: int
    entries: list[Entry]


class Reader(Protocol):
    def __call__(self, query: Callable[[Transaction], T], /) -> T: ...


class StoredHistory:
    """The entries before one run. It implements `core.conversations.History`."""

    def __init__(self, key: str | None, log: Log, cache: Cache[Stretch], read: Reader) -> None:
        joining = joining_in(log) if key else None
        self._key, self._cache, self._read = key or "", cache, read
        self._length = joining[1].earlier if joining else 0
        self._summary = joining[1].summary if joining else None

    def __len__(self) -> int:
        return self._length

    def since(self, first: int) -> Sequence[Entry]:
        if first >= self._length:
            return ()
        return self._read(lambda tx: self._load(tx, first))

    def _load(self, tx: Transaction, first: int) -> list[Entry]:
        """Read only what the cache lacks, so that a message costs no more for being a late one."""
        known, size = self._cache.get(self._key) or (Stretch(first, []), 0)
        kept = known.entries[: self._length - known.first] if known.first <= first else []
        if not kept or known.first + len(kept) <= first:
            known, kept, size = Stretch(first, []), [], 0
        # The last is read again, since a deletion or a restore may have undone it.
        last = kept[-1:]
        after = known.first + len(kept) - len(last)
        pointers, more = conversations.pointers(tx, self._key, after, self._length)
        new = entries_for_agents(pointers)
        if new[: len(last)] != last:
            self._cache.drop(self._key)
            return self._load(tx, first)
        entries, start = kept + new[len(last) :], known.first
        if len(entries) > len(known.entries):
            self._cache.put(
                self._key, Stretch(start, entries), size + more + len(new) * _BYTES_AN_ENTRY
            )
        return entries[first - start :]

    def summary(self) -> HistorySummarised | None:
        if self._summary is None:
            return None
        run_id, number, covers = self._summary
        fact = self._read(lambda tx: runs.event(tx, run_id, number)).data
        assert isinstance(fact, HistorySummarised)
        if kept := fact.kept:  # but for what that run alone was shown, such as a client's context
            own = start_of(Log([self._read(lambda tx: runs.event(tx, run_id, 1))])).history
            kept = tuple(said for said in kept if said not in own)
        return fact.model_copy(update={"covers": covers, "kept": kept})
