"""How full the queues are, as one process knows it, and so whether a message may be sent.

A queue holds only enough to keep its workers busy. The rest waits in the database, which gives
each tenant a turn (`store/backlog.py`). While a lane is *behind*, it has such a backlog, and new
messages join that. Else a busy tenant's would take all the room that comes free.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from orchestrator.core.queues import PRIORITIES
from orchestrator.store.backlog import Lane

FRESH_SECONDS = 0.1
LEAST_CAPACITY = 8
_DEFAULT_CAPACITY = 32
_SECONDS_OF_WORK = 0.25
"""A lane holds this much of quick work, or its workers would wait for refills."""
_SECONDS_OF_WATCH = 1.0
"""Others hear late that a backlog has gone, and may add to it for a while."""
_RANKS = range(len(PRIORITIES))


@dataclass
class Depth:
    """One queue. Each of its ranks is a lane of this capacity."""

    lengths: list[int] = field(default_factory=lambda: [0 for _ in _RANKS])
    behind: set[int] = field(default_factory=set)
    capacity: float = 0
    read_at: float = -math.inf


class Depths:
    def __init__(
        self,
        read: Callable[[str], Depth | None],
        write: Callable[[str, Mapping[int, bool], float | None], None],
        served: Collection[str] = (),
        clock: Callable[[], float] = time.monotonic,
        capacity: int = _DEFAULT_CAPACITY,
    ) -> None:
        """`read` gives None if it can't tell. `write` shares a queue's backlogs and capacity.

        `capacity` holds until a worker has shared its own.
        """
        self._capacity = capacity
        self._read, self._write, self.served, self._clock = read, write, served, clock
        self.runs_low = threading.Event()
        """This is set when a lane that this process serves is due for a refill."""
        self._known: dict[str, Depth] = {queue: self._blank() for queue in served}
        self._taken_at: dict[str, deque[float]] = {queue: deque(maxlen=5000) for queue in served}
        self._behind_at: dict[Lane, float] = {}

    # Sending

    def look(self, queue: str | None = None) -> None:
        """Catch up with the queues. Call this before a transaction, which must use no network."""
        if queue is not None:
            self._depth(queue)
        for name, depth in list(self._known.items()):
            # Its own count may make a queue seem full that workers have long since emptied.
            seems_full = any(
                length >= depth.capacity > 0 and rank not in depth.behind
                for rank, length in enumerate(depth.lengths)
            )
            if seems_full or self._clock() - depth.read_at > FRESH_SECONDS:
                self._read_anew(name)

    def take_room(self, queue: str, rank: int) -> bool:
        """Whether a message may be sent. If so, it is counted."""
        depth = self._depth(queue)
        if has_room := rank not in depth.behind and depth.lengths[rank] < depth.capacity:
            depth.lengths[rank] += 1
        return has_room

    def note_held(self, queue: str, rank: int) -> None:
        """A commit has added to the backlog."""
        if rank not in (depth := self._known[queue]).behind:
            depth.behind.add(rank)
            self._write(queue, {rank: True}, None)

    def _read_anew(self, queue: str) -> Depth:
        self._known[queue].read_at = now = self._clock()  # so that other threads don't read too
        depth = self._read(queue) or Depth()
        depth.read_at, depth.capacity = now, depth.capacity or self._capacity
        self._known[queue] = depth
        return depth

    def _depth(self, queue: str) -> Depth:
        return self._known.get(queue) or self._known.setdefault(queue, self._blank())

    def _blank(self) -> Depth:
        return Depth(capacity=self._capacity)

    # Refilling

    def note_taken(self, queue: str, rank: int) -> None:
        """This process has received a message."""
        if queue in self.served:
            self._taken_at[queue].append(self._clock())
            depth = self._known[queue]
            depth.lengths[rank] = max(depth.lengths[rank] - 1, 0)
            if rank in depth.behind and depth.lengths[rank] <= depth.capacity / 2:
                self.runs_low.set()

    def needs_refill(self) -> bool:
        """Whether a lane that has a backlog is half empty. With no work, this reads nothing."""
        since = self._clock() - _SECONDS_OF_WATCH
        for queue in self.served:
            watched = {rank for rank in _RANKS if self._behind_at.get((queue, rank), since) > since}
            if watched or self._known[queue].behind or self._taken_since(queue, since):
                depth = self._read_anew(queue)
                first = min(depth.behind, default=None)
                lanes = watched if first is None else {first}
                if any(depth.lengths[rank] <= depth.capacity / 2 for rank in lanes):
                    return True
        return False

    def room(self, queue: str, own_slots: int, all_slots: int) -> list[int]:
        """How many messages this process may add to each of the queue's lanes."""
        depth, share = self._read_anew(queue), own_slots / max(all_slots, own_slots)
        pace = self._taken_since(queue, self._clock() - _SECONDS_OF_WORK) / share
        capacity = max(LEAST_CAPACITY, own_slots, all_slots, math.ceil(pace))
        if capacity != depth.capacity:
            depth.capacity = capacity
            self._write(queue, {}, capacity)
        # Every worker may see the same room at the same moment.
        most = math.ceil(capacity * share)
        return [max(min(capacity - length, most), 0) for length in depth.lengths]

    def note_refilled(self, queue: str, sent: list[int], behind: set[int]) -> None:
        depth = self._known[queue]
        for rank in behind | depth.behind:
            self._behind_at[queue, rank] = self._clock()
        if changed := behind ^ depth.behind:
            self._write(queue, {rank: rank in behind for rank in changed}, None)
        depth.behind = behind
        depth.lengths = [length + more for length, more in zip(depth.lengths, sent, strict=True)]

    def _taken_since(self, queue: str, since: float) -> int:
        return sum(at > since for at in list(self._taken_at[queue]))
