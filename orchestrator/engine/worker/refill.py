"""The refill moves work from the backlog into the queues that a worker serves."""

import math
import threading

from orchestrator.engine.run.depths import Depths
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.run.engine import Engine
from orchestrator.store import searches
from orchestrator.store.backlog import Backlog, Lane
from orchestrator.store.transaction import Transaction
from orchestrator.store.upkeep import Sent

_SECONDS_BETWEEN_COUNTS = 5.0


class Refill:
    def __init__(self, engine: Engine, depths: Depths, slots: int) -> None:
        self._engine, self._depths, self._slots = engine, depths, slots
        self._backlog, self._lock = Backlog(), threading.Lock()
        self._all_slots: dict[str, int] = {}
        self._counted_at = -math.inf

    def if_needed(self) -> None:
        if self._depths.needs_refill():
            self.now()

    def now(self) -> None:
        depths = self._depths
        with self._lock:
            room = {
                (queue, rank): free
                for queue in depths.served
                for rank, free in enumerate(
                    depths.room(queue, self._slots, self._all_slots.get(queue, 0))
                )
            }
            at, taken, behind = self._engine.database.write(
                lambda tx: (tx.now, *self._take(tx, room)), patience=0
            )
            for queue in depths.served:
                sent = [len(taken.get(lane, ())) for lane in room if lane[0] == queue]
                depths.note_refilled(queue, sent, {rank for name, rank in behind if name == queue})
            for line in taken.values():
                for each in line:
                    self._engine.dispatcher.send(Wakeup.of(each, at))

    def _take(
        self, tx: Transaction, room: dict[Lane, int]
    ) -> tuple[dict[Lane, list[Sent]], set[Lane]]:
        """Returns what is to be sent, and the lanes that still have a backlog."""
        self._count_slots(tx)
        taken, behind = {}, set[Lane]()
        for lane in sorted(self._backlog.lanes_with_work(tx, room)):
            is_behind = any(queue == lane[0] for queue, _ in behind)  # priority comes first
            if not is_behind:
                taken[lane], is_behind = self._backlog.take(tx, lane, room[lane])
            if is_behind:
                behind.add(lane)
        return taken, behind

    def _count_slots(self, tx: Transaction) -> None:
        if (
            self._engine.dispatcher.is_shared
            and tx.now - self._counted_at > _SECONDS_BETWEEN_COUNTS
        ):
            self._counted_at, workers = tx.now, searches.live_workers(tx)
            self._all_slots = {
                queue: sum(worker.slots for worker in workers if queue in worker.queues.split(","))
                for queue in self._depths.served
            }
