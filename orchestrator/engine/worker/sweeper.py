"""The sweep, which is why no run is ever stranded. Every worker sweeps; there is no leader."""

import contextlib
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from orchestrator.core.errors import RunNotFound, StepError
from orchestrator.core.events import StepLost
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.run.locked_run import LockedRun, about_claim
from orchestrator.engine.step.runner import fail
from orchestrator.store import upkeep
from orchestrator.store.database import Database
from orchestrator.store.transaction import Transaction

if TYPE_CHECKING:
    from orchestrator.engine.worker.worker import Worker

BATCH = 500
MAX_LOSSES = 5


class Sweeper:
    def __init__(self, worker: "Worker", database: Database) -> None:
        self._worker = worker
        self._engine = replace(worker.engine, database=database)

    def sweep(self) -> None:
        found = self._engine.database.read(self._look, patience=0)
        if found is not None:
            now, expired = found
            self._take_back_all(expired)
            self._send_again(now)

    def _look(self, tx: Transaction) -> tuple[float, list[tuple[str, int]]] | None:
        """The time, and the steps whose leases have expired. None if nothing waits."""
        if not upkeep.anything_waits(tx):
            return None
        return tx.now, upkeep.expired(tx, self._worker.scope(), self._expiry(tx), BATCH)

    def _take_back_all(self, expired: list[tuple[str, int]]) -> None:
        for run_id, number in expired:
            with contextlib.suppress(RunNotFound):  # locked: the next sweep will do
                self._engine.change(
                    run_id, partial(self._take_back, number), wait=False, patience=0
                )

    def _take_back(self, number: int, run: LockedRun) -> None:
        step = run.step(number)
        if step is None or step.status != "running" or step.lease_until is None:
            return
        if step.lease_until > self._expiry(run.tx):
            return
        run.append(StepLost(**about_claim(step)), step.scope)
        if step.losses + 1 < MAX_LOSSES:
            run.park(step, losses=step.losses + 1)
        else:
            message = (
                f"{MAX_LOSSES} workers died while running it, so it may be what kills them. "
                "Look for a crash, an exit or too much memory in its code, then resume the run."
            )
            fail(self._engine, StepError(message, code="WORKER_LOST", retry=False), run, step)

    def _expiry(self, tx: Transaction) -> float:
        """Leases that end by this time may be taken."""
        return tx.now if self._worker.heartbeat.is_steady(tx.now) else upkeep.REVOKED

    def _send_again(self, now: float) -> None:
        scope, dispatcher = self._worker.scope(), self._engine.dispatcher
        lost = dispatcher.lost(now)

        def mark_sent(tx: Transaction) -> list[Wakeup]:
            found = [
                *upkeep.resend_steps(tx, scope, lost, BATCH),
                *upkeep.wake_due_steps(tx, scope, BATCH),
                *upkeep.rewake_runs(tx, scope, lost, BATCH),
                *upkeep.wake_due_runs(tx, scope, BATCH),
            ]
            return [Wakeup(sent.run_id, sent.step, tx.now, sent.queue, sent.rank) for sent in found]

        for wakeup in self._engine.database.write(mark_sent, patience=0):
            dispatcher.send(wakeup)
