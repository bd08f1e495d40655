"""The sweep takes back expired leases, wakes due steps and runs, and resends lost messages.

It also frees the runs that tenants' limits no longer hold, and refills the queues.
It is why no run is ever stranded. Every worker sweeps, and there is no leader.
"""

import contextlib
from collections.abc import Callable
from functools import partial

from orchestrator.core.errors import RunNotFound
from orchestrator.engine.run import tenant_controls
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.step.retries import retry_after_lost_worker
from orchestrator.engine.worker.heartbeat import Heartbeat
from orchestrator.engine.worker.refill import Refill
from orchestrator.store import upkeep
from orchestrator.store.transaction import Transaction

BATCH = 500


class Sweeper:
    def __init__(
        self,
        engine: Engine,
        heartbeat: Heartbeat,
        own_runs: Callable[[], upkeep.OwnRuns],
        slots: int,
    ) -> None:
        self._engine, self._heartbeat, self._own_runs = engine, heartbeat, own_runs
        depths = engine.dispatcher.depths
        self.refill = Refill(engine, depths, slots) if depths and depths.served else None
        self._next_tenant = ""

    def sweep(self) -> None:
        if self._own_runs() == ():
            return
        if (found := self._engine.database.read(self._look, patience=0)) is None:
            return
        now, expired = found
        for run_id, number in expired:
            take_back = partial(self._take_back, number)
            with contextlib.suppress(RunNotFound):  # a locked run is left to the next sweep
                self._engine.change(run_id, take_back, skip_locked=True, patience=0)
        self._send_again(now)
        self._next_tenant = tenant_controls.release_some(self._engine, self._next_tenant) or ""
        if self.refill:
            self.refill.now()

    def _look(self, tx: Transaction) -> tuple[float, list[tuple[str, int]]] | None:
        """The time, and the steps whose leases have expired; or None if there is nothing to do."""
        if not upkeep.has_work_to_sweep(tx):
            return None
        return tx.now, upkeep.expired(tx, self._own_runs(), self._expiry(tx), BATCH)

    def _take_back(self, number: int, run: LockedRun) -> None:
        step = run.step(number)
        if step is None or step.status != "running" or step.lease_until is None:
            return
        if step.lease_until <= self._expiry(run.tx):
            retry_after_lost_worker(self._engine, run, step)

    def _expiry(self, tx: Transaction) -> float:
        """Leases that end by this time may be taken."""
        return tx.now if self._heartbeat.is_steady(tx.now) else upkeep.REVOKED

    def _send_again(self, now: float) -> None:
        own_runs, dispatcher = self._own_runs(), self._engine.dispatcher
        lost = dispatcher.lost(now)

        def mark_sent(tx: Transaction) -> list[upkeep.Sent]:
            return [
                *upkeep.resend_steps(tx, own_runs, lost, BATCH),
                *upkeep.wake_due_steps(tx, own_runs, BATCH),
                *upkeep.rewake_runs(tx, own_runs, lost, BATCH),
                *upkeep.wake_due_runs(tx, own_runs, BATCH),
                *upkeep.resend_notices(tx, own_runs, lost, BATCH),
            ]

        self._engine.wake(mark_sent)
