"""A run's events, with a cache of what is derived from them, so each event is read only once."""

import bisect
import functools
import itertools
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar, overload

from orchestrator.core.events import Event

T = TypeVar("T")
IndexT = TypeVar("IndexT", bound="Index")


class Index(Protocol):
    """Something that files a log's events, for looking them up."""

    def add(self, event: Event) -> None: ...


class Gap(NamedTuple):
    """What an abridged log lacks: a chat's old turns, and the routine events around them."""

    messages: int = 0
    before: int = 0
    """From this id on, the log has every event."""


_NO_GAP = Gap()


@dataclass
class _Shared:
    """The storage behind several logs. It only grows, so a log of any length can read its part."""

    events: list[Event]
    gap: Gap
    derived: dict[Hashable, Any] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)


class Log(Sequence[Event]):
    """An immutable sequence of events. Longer and shorter logs made from it share its storage.

    A function given to a method is the key under which its results are cached, so it can't be a
    lambda.
    """

    def __init__(
        self, events: Iterable[Event] | _Shared = (), length: int | None = None, gap: Gap = _NO_GAP
    ) -> None:
        self._shared = events if isinstance(events, _Shared) else _Shared(list(events), gap)
        self._length = len(self._shared.events) if length is None else length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Event]:
        return itertools.islice(self._shared.events, self._length)

    def __reversed__(self) -> Iterator[Event]:
        return map(self._shared.events.__getitem__, reversed(range(self._length)))

    @overload
    def __getitem__(self, index: int) -> Event: ...
    @overload
    def __getitem__(self, index: slice) -> list[Event]: ...
    def __getitem__(self, index: int | slice) -> Event | list[Event]:
        events, found = self._shared.events, range(self._length)[index]
        return events[found] if isinstance(found, int) else [events[at] for at in found]

    def first(self, count: int) -> "Log":
        return Log(self._shared, min(count, self._length))

    def upto(self, event_id: int) -> "Log":
        """The events up to an id. Unlike `first`, this suits a log that lacks some."""
        if event_id >= self.last_id:
            return self
        events = self._shared.events
        return self.first(bisect.bisect_right(events, event_id, key=lambda event: event.id))

    def after(self, event_id: int) -> list[Event]:
        return self[len(self.upto(event_id)) :]

    @property
    def gap(self) -> Gap:
        return self._shared.gap

    @property
    def last_id(self) -> int:
        return self._shared.events[self._length - 1].id if self._length else 0

    def followed_by(self, events: Sequence[Event]) -> "Log":
        """A longer log. The events must be committed, since others may be adding them too."""
        shared = self._shared
        with shared.lock:
            shared.events += events[len(shared.events) - self._length :]
        return Log(shared, self._length + len(events))

    def gather(self, pick: Callable[[Event], Iterable[T]]) -> list[T]:
        """All that `pick` finds in the events, as a new list."""
        found, count = self._gathered(pick)
        return found[:count]

    def narrowed(self, pick: Callable[[Event], Iterable[Event]]) -> "Log":
        """Do as `gather` does with a `pick` that finds events, and return them as a log."""
        found, count = self._gathered(pick)
        derived, key = self._shared.derived, (pick, Log)
        return Log(derived.get(key) or derived.setdefault(key, _Shared(found, self.gap)), count)

    def fold(self, advance: Callable[[T, Event], T], start: T) -> T:
        """Reduce the events to a value. `advance` must return a new one, and not change the old."""
        seen, value = self._shared.derived.get(advance, (0, start))
        if seen > self._length:
            return functools.reduce(advance, self, start)
        value = functools.reduce(advance, self._shared.events[seen : self._length], value)
        self._shared.derived[advance] = self._length, value
        return value  # type: ignore[no-any-return]

    def indexed(self, kind: type[IndexT]) -> IndexT:
        """An index that has been given each of these events, and perhaps some later ones."""
        shared = self._shared
        with shared.lock:
            seen, index = shared.derived.get(kind) or (0, kind())
            for event in shared.events[seen : self._length]:
                index.add(event)
            shared.derived[kind] = max(seen, self._length), index
        return index

    def _gathered(self, pick: Callable[[Event], Iterable[T]]) -> tuple[list[T], int]:
        shared = self._shared
        with shared.lock:
            found, counts = shared.derived.setdefault(pick, ([], [0]))
            for event in shared.events[len(counts) - 1 : self._length]:
                found += tuple(pick(event))
                counts.append(len(found))
            return found, counts[self._length]
