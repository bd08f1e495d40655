"""The engine joins a database to a dispatcher: it commits a change, then sends its messages."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import RunNotFound
from orchestrator.core.step import Interruption
from orchestrator.engine.run import orders, run_ends
from orchestrator.engine.run.dispatch import Dispatcher
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.run.run_cache import RunCache
from orchestrator.store import runs
from orchestrator.store.database import RETRY_SECONDS, Database
from orchestrator.store.drafts import Draft
from orchestrator.store.transaction import Transaction

T = TypeVar("T")


@dataclass
class Engine:
    database: Database
    dispatcher: Dispatcher
    on_commit: Callable[[LockedRun], None] = lambda run: None
    cache: RunCache = field(default_factory=RunCache)

    def change(
        self,
        run_id: str,
        work: Callable[[LockedRun], T],
        *,
        skip_locked: bool = False,
        patience: float = RETRY_SECONDS,
    ) -> T:
        """Do `work` under the run's lock, commit, and only then send its messages.

        With `skip_locked`, a run that is locked counts as not found.
        """

        def transact(tx: Transaction) -> tuple[T, LockedRun]:
            row = runs.lock(tx, run_id, skip_locked=skip_locked)
            if row is None:
                raise self.not_found(run_id)
            run = LockedRun(tx, row)
            orders.carry_out(run, self.team)
            result = work(run)
            run.save()
            return result, run

        result, run = self.database.write(transact, patience=patience)
        self._publish(run)
        return result

    def draft(self, run_id: str, work: Callable[[LockedRun], T]) -> tuple[T] | None:
        """Try `change` in one round trip, from this process's cached copy of the run.

        That works if the run is unchanged and `work` reads nothing else. The result comes in a
        tuple, since it may itself be None. After None, the caller must use `change`: the work was
        thrown away, or it is unknown whether it was committed.
        """
        if (run := self.cache.draft(run_id, self.database.estimate_now())) is None:
            return None
        try:
            result = work(run)
            run.save()
        except (Exception, Interruption):  # a stale cache may be the cause
            return None
        assert isinstance(run.tx, Draft)
        if not self.database.commit(run.tx):
            return None
        self._publish(run)
        return (result,)

    def _publish(self, run: LockedRun) -> None:
        self.cache.committed(run)
        for wakeup in run.outbox:
            self.dispatcher.send(wakeup)
        if run.has_just_halted:
            self.dispatcher.ring(run.row.id)
        if run.ended and not run.row.deliveries:
            run_ends.announce(run.row.nonce)
        self.on_commit(run)

    def not_found(self, run_id: str) -> RunNotFound:
        return RunNotFound(
            f"there is no run {run_id!r} in {self.database}. `orchestrator list` shows the runs "
            "that are; set ORCHESTRATOR_DATABASE_URL if it is in another database.",
            run_id=run_id,
        )

    def team(self, tx: Transaction, digest: str) -> Team:
        return self.cache.team(tx, digest)
