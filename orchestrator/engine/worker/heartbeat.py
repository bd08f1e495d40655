"""The heartbeat renews a worker's leases. Only a worker with a steady one may expire others'."""

import math
import time
from collections.abc import Callable
from typing import Protocol

from orchestrator.core.errors import StorageError
from orchestrator.core.step import ClaimLost
from orchestrator.engine.run import run_ends
from orchestrator.engine.step.claim import Claim
from orchestrator.store import upkeep
from orchestrator.store.database import Database
from orchestrator.store.transaction import Transaction
from orchestrator.store.version import TOO_NEW

_LONGEST_INTERVAL_SECONDS = 2.0  # a beat is also how a step learns that it was cancelled


class LeaseHolder(Protocol):
    """What the heartbeat needs from its worker."""

    id: str
    lease: float

    @property
    def is_resting(self) -> bool: ...

    def claims(self) -> list[Claim]: ...

    def busy_slots(self) -> list[str]: ...

    def report_alive(self, tx: Transaction) -> None: ...

    def count_abandoned(self) -> None: ...

    def drain_for_newer_schema(self, refusal: StorageError) -> None: ...


class Heartbeat:
    def __init__(self, worker: LeaseHolder, database: Database) -> None:
        self._worker = worker
        self.database = database
        self.on_beat: Callable[[Transaction], None] = lambda tx: None
        self._beat_at: float | None = None
        """When the last beat landed, on the database's clock."""
        self._has_missed = False
        self._steady_from = math.inf
        self.tried_at = self.landed_at = time.monotonic()
        """The health probes read these two times."""

    @property
    def interval(self) -> float:
        return min(self._worker.lease / 5, _LONGEST_INTERVAL_SECONDS)

    def beat(self) -> None:
        self.tried_at = time.monotonic()
        self._worker.count_abandoned()
        if self._worker.is_resting:  # it starts again as a new worker does
            self._beat_at, self._has_missed, self._steady_from = None, False, math.inf
            return
        try:
            now = self.renew()
        except StorageError as error:
            self._has_missed = True
            if error.code != TOO_NEW:
                raise
            self._worker.drain_for_newer_schema(error)
            return
        if self._has_missed or (self._beat_at is not None and self._is_late(now)):
            self._steady_from = now + self._worker.lease
        elif self._beat_at is not None and self._steady_from == math.inf:
            self._steady_from = now
        self._beat_at, self._has_missed, self.landed_at = now, False, time.monotonic()
        run_ends.poll(self.database)

    def renew(self) -> float:
        """Extend the worker's leases, and stop the steps that it has lost. Returns the time."""
        worker = self._worker
        held = worker.claims()

        def extend(tx: Transaction) -> tuple[float, set[upkeep.ClaimKey]]:
            self.on_beat(tx)
            # The slots as they are now: a slow beat must not renew a step that has been let go.
            kept = upkeep.renew(tx, worker.id, worker.busy_slots(), tx.now + worker.lease)
            worker.report_alive(tx)
            return tx.now, kept

        now, kept = self.database.write(extend, patience=0)
        for claim in held:
            if claim.key not in kept:
                claim.interrupt(ClaimLost())
        return now

    def is_steady(self, now: float) -> bool:
        """Whether the database has been there for this worker, and so for the others too.

        After an outage every lease has run out, though its holder is alive, so each gets a whole
        lease in which to come back. A new worker knows of no outage, and waits for its second beat.
        """
        return now >= self._steady_from and not self._has_missed and not self._is_late(now)

    def _is_late(self, now: float) -> bool:
        return self._beat_at is None or now - self._beat_at > self._worker.lease / 2
