"""The dispatcher for when there is no broker: a queue and threads in this process."""

import logging
import math
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Mapping

from orchestrator.core.queues import PRIORITIES
from orchestrator.engine.run.depths import Depth, Depths
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.run.news import News
from orchestrator.engine.step import slots
from orchestrator.store.upkeep import Lost

logger = logging.getLogger(__name__)

_Line = OrderedDict[tuple[str, int | None], Wakeup]
"""The wake-ups of one queue and tenant, oldest first."""
_MOST_CLAIMING = 32
"""More slots than this would only wait for the database, each with a thread of its own."""
_LONGEST_CLAIM_SECONDS = 10.0
"""A claim that is stuck, as on a run's lock, holds back the sweep for no longer."""


class ThreadDispatcher:
    """A pool of slots that act on wake-ups by priority. Queues and tenants take turns.

    Unlike those of a ThreadPoolExecutor, its threads don't keep the program from exiting, and a
    wake-up that is already waiting isn't queued twice.
    """

    is_shared = False

    def __init__(
        self, size: int, queues: Collection[str] | None = None, news: News | None = None
    ) -> None:
        """With no `queues`, it serves every queue, and has room for everything."""
        self.news = news or News()
        self._queues: Collection[str | None] = (None,) if queues is None else queues
        self.depths = Depths(self._depth, self._set_depth, queues, capacity=0) if queues else None
        self._lengths: Counter[tuple[str, int]] = Counter()
        self._behind: dict[tuple[str, int], bool] = {}
        self._capacities: dict[str, float] = dict.fromkeys(queues or (), size)
        self._size = size
        self._act_on: Callable[[Wakeup], slots.Slot[None]] | None = None
        self._waiting: list[OrderedDict[tuple[str, str], _Line]]
        self._waiting = [OrderedDict() for _ in PRIORITIES]
        self._claiming: dict[object, Wakeup] = {}
        """By slot, the wake-ups that have left the queue, and whose steps have yet to start."""
        self._changed = threading.Condition()
        self._slots = self._starting = 0

    def open(self, act_on: Callable[[Wakeup], slots.Slot[None]]) -> None:
        self._act_on = act_on

    def close(self) -> None:
        with self._changed:
            self._act_on = None
            self._waiting = [OrderedDict() for _ in PRIORITIES]
            self._lengths.clear()

    def join(self, timeout: float) -> bool:
        """Wait for the slots to end after `close`, and return whether they did so in time."""
        with self._changed:
            return self._changed.wait_for(lambda: self._slots == 0, timeout)

    def send(self, wakeup: Wakeup) -> None:
        with self._changed:
            if self._act_on is None or not {None, wakeup.queue} & set(self._queues):
                return
            line = self._waiting[wakeup.rank].setdefault((wakeup.queue, wakeup.tenant), _Line())
            if (key := (wakeup.run_id, wakeup.step)) not in line:
                line[key] = wakeup
                self._lengths[wakeup.queue, wakeup.rank] += 1
        self._add_slot_if_needed()

    def _add_slot_if_needed(self) -> None:
        with self._changed:
            if self._lengths.total() <= self._starting or self._slots >= self._size:
                return
            if self._starting + len(self._claiming) >= _MOST_CLAIMING:
                return
            self._slots += 1
            self._starting += 1
        try:
            slots.start(self._serve())
        except RuntimeError as error:
            logger.warning("work waits, since no thread can be started: %s", error)
            with self._changed:
                self._slots -= 1
                self._starting -= 1

    def may_skip(self, wakeup: Wakeup) -> bool:
        is_clear = self._slots < self._size or not any(self._waiting)
        return self._act_on is not None and is_clear and not any(list(self._behind.values()))

    def drop_submits(self, tenant: str, queues: Collection[str]) -> None:
        """Do nothing, since only a broker keeps any."""

    def lost(self, now: float) -> Lost:
        """No other process can send here, so whatever isn't on its way is as good as lost."""
        with self._changed:
            oldest = [
                min(
                    (next(iter(line.values())).sent_at for line in lines.values()), default=math.inf
                )
                for lines in self._waiting
            ]
            for wakeup in self._claiming.values():
                if wakeup.sent_at > now - _LONGEST_CLAIM_SECONDS:
                    oldest[wakeup.rank] = min(oldest[wakeup.rank], wakeup.sent_at)
        return {(queue, rank): at for queue in self._queues for rank, at in enumerate(oldest)}

    def _depth(self, queue: str) -> Depth:
        lanes = [(queue, rank) for rank in range(len(PRIORITIES))]
        behind = {lane[1] for lane in lanes if self._behind.get(lane)}
        return Depth(
            [self._lengths[lane] for lane in lanes], behind, self._capacities.get(queue, 0)
        )

    def _set_depth(self, queue: str, behind: Mapping[int, bool], capacity: float | None) -> None:
        if queue in self._queues:
            self._behind |= {(queue, rank): is_behind for rank, is_behind in behind.items()}
            self._capacities[queue] = capacity or self._capacities[queue]

    def _take_next(self) -> Wakeup:
        lines = next(filter(None, self._waiting))
        turn, line = lines.popitem(last=False)
        _, wakeup = line.popitem(last=False)
        if line:
            lines[turn] = line
        self._lengths[wakeup.queue, wakeup.rank] -= 1
        return wakeup

    def _serve(self) -> slots.Slot[None]:
        """One slot, which lasts while wake-ups are waiting."""
        slot, is_starting = object(), True
        while True:
            with self._changed:
                self._starting -= is_starting
                if (act_on := self._act_on) is None or not any(self._waiting):
                    self._slots -= 1
                    self._changed.notify_all()
                    return
                wakeup, is_starting = self._take_next(), False
                self._claiming[slot] = wakeup
            try:
                if self.depths:
                    self.depths.note_taken(wakeup.queue, wakeup.rank)
                code = next(acting := act_on(wakeup), None)
            finally:
                with self._changed:
                    del self._claiming[slot]
            if code:
                self._add_slot_if_needed()
                yield code
                yield from acting
