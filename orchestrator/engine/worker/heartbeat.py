"""The heartbeat renews a worker's leases. Only a worker with a steady one may expire others'."""

import math
import time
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

    def claims(self) -> list[Claim]: ...

    def busy_slots(self) -> list[str]: ...

    def report_alive(self, tx: Transaction) -> None: ...

    def count_abandoned(self) -> None: ...

    def drain_for_newer_schema(self, refusal: StorageError) -> None: ...


class Heartbeat:
    def __init__(self, worker: LeaseHolder, database: Database) -> None:
        self._worker = worker
        self._database = database
        self._beats = (-math.inf, -math.inf)
        """When the last two beats landed, on the database's clock."""
        self.tried_at = self.landed_at = time.monotonic()
        """The health probes read these two times."""

    @property
    def interval(self) -> float:
        return min(self._worker.lease / 5, _LONGEST_INTERVAL_SECONDS)

    def beat(self) -> None:
        worker = self._worker
        held = worker.claims()
        tokens = {*worker.busy_slots(), *(claim.row.claim_token or "" for claim in held)}
        self.tried_at = time.monotonic()
        worker.count_abandoned()

        def renew(tx: Transaction) -> tuple[float, set[upkeep.ClaimKey]]:
            kept = upkeep.renew(tx, worker.id, tokens, tx.now + worker.lease)
            worker.report_alive(tx)
            return tx.now, kept

        try:
            now, kept = self._database.write(renew, patience=0)
        except StorageError as error:
            if error.code != TOO_NEW:
                raise
            worker.drain_for_newer_schema(error)
            return
        self._beats, self.landed_at = (self._beats[1], now), time.monotonic()
        for claim in held:
            if claim.key not in kept:
                claim.interrupt(ClaimLost())
        run_ends.poll(self._database)

    def is_steady(self, now: float) -> bool:
        """Whether the database has been there for this worker, and so for the others too.

        After an outage every lease has run out, though its holder is alive. Two beats in a row
        take long enough for each of them to renew.
        """
        earlier, last = self._beats
        return max(last - earlier, now - last) <= self._worker.lease / 2 and earlier > -math.inf
