"""The engine joins a database to a dispatcher: it commits a change, then sends its messages."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import RunNotFound, StorageError
from orchestrator.core.step import Interruption
from orchestrator.engine.run import gate, orders, run_ends
from orchestrator.engine.run.dispatch import Dispatcher, Wakeup, sort_by_room
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.run.run_cache import RunCache
from orchestrator.engine.run.write_queues import WriteQueues
from orchestrator.store import backlog, gates, runs, steps
from orchestrator.store.database import RETRY_SECONDS, Database
from orchestrator.store.drafts import Draft
from orchestrator.store.transaction import Transaction
from orchestrator.store.upkeep import Sent

T = TypeVar("T")


@dataclass
class Engine:
    database: Database
    dispatcher: Dispatcher
    on_commit: Callable[[LockedRun], None] = lambda run: None
    cache: RunCache = field(default_factory=RunCache)
    write_queues: WriteQueues = field(default_factory=WriteQueues)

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
            run.hold_back(self.dispatcher.depths)
            run.save()
            return result, run

        self.look_at_queues()
        result, run = self.database.write(transact, patience=patience)
        self.publish(run)
        return result

    def draft(self, run_id: str, work: Callable[[LockedRun], T]) -> tuple[T] | None:
        """Try `change` in one round trip, from this process's cached copy of the run.

        That works if the run is unchanged and `work` reads nothing else. The result comes in a
        tuple, since it may itself be None. After None, the caller must use `change`: the work was
        thrown away, or it is unknown whether it was committed.
        """
        if (drafted := self.commit_draft(partial(self.cache.draft, run_id), work)) is None:
            return None
        self.publish(drafted[0])
        return (drafted[1],)

    def commit_draft(
        self, begin: Callable[[float], LockedRun | None], work: Callable[[LockedRun], T]
    ) -> tuple[LockedRun, T] | None:
        """The first half of `draft`, on the run that `begin` gives for a time.

        If it commits, the caller must `publish` the run.
        """
        self.look_at_queues()
        with self.database.drafting() as now:
            if now is None or (run := begin(now)) is None:
                return None
            try:
                result = work(run)
                run.hold_back(self.dispatcher.depths)
                run.save()
            except (Exception, Interruption):  # a stale cache may be the cause
                return None
            assert isinstance(run.tx, Draft)
            return (run, result) if self.database.commit(run.tx) else None

    def catch_up(self, run_id: str, number: int) -> bool:
        """Read what a draft needs to claim a new step. Returns False if there is no such step.

        This takes no lock and no transaction, since the draft lands only if the run is still as
        it was at the first read.
        """

        def read(tx: Transaction) -> bool:
            tx.now = 0  # a quick read has no time, and a `LockedRun` wants one
            if found := steps.unclaimed(tx, run_id, number, self.database.schema):
                self.cache.catch_up(tx, *found)
            return found is not None

        return self.database.quick_read(read)

    def wake(self, mark: Callable[[Transaction], list[Sent]]) -> list[str]:
        """Send the messages of the rows that `mark` has marked as sent. Returns the runs' ids."""

        def transact(tx: Transaction) -> tuple[list[Wakeup], list[Wakeup]]:
            wakeups = [Wakeup.of(each, tx.now) for each in mark(tx)]
            sent, held = sort_by_room(self.dispatcher.depths, wakeups)
            backlog.hold(tx, [wakeup.as_sent for wakeup in held])
            return sent, held

        self.look_at_queues()
        sent, held = self.database.write(transact, patience=0)
        self.send(sent, held)
        return [wakeup.run_id for wakeup in (*sent, *held)]

    def call_next(self, tenant: str) -> list[str]:
        """Call the runs that wait for the places which the tenant has free."""
        return self.wake(lambda tx: gate.call_next(tx, tenant))

    def look_at_queues(self, queue: str | None = None) -> None:
        if depths := self.dispatcher.depths:
            depths.look(queue)

    def send(self, sent: list[Wakeup], held: list[Wakeup]) -> None:
        for wakeup in sent:
            self.dispatcher.send(wakeup)
        for wakeup in held:
            assert self.dispatcher.depths is not None
            self.dispatcher.depths.note_held(wakeup.queue, wakeup.rank)

    def publish(self, run: LockedRun) -> None:
        """Cache what has been committed, send its messages and tell the run's readers."""
        self.cache.committed(run)
        self.send(run.outbox, run.held)
        if run.appended or run.used or run.has_just_halted:
            self.dispatcher.news.ring(run.row.id, has_halted=run.has_just_halted)
        if run.ended and not run.row.deliveries:
            run_ends.announce(run.row.nonce)
        self.on_commit(run)
        if run.has_left_its_place:
            is_limited = partial(gates.may_have_waiting, tenant=run.row.tenant)
            with contextlib.suppress(StorageError):  # the sweep does this too
                if self.database.quick_read(is_limited, patience=0):
                    self.call_next(run.row.tenant)

    def not_found(self, run_id: str) -> RunNotFound:
        return RunNotFound(
            f"there is no run {run_id!r} in {self.database}. `orchestrator list` shows the runs "
            "that are; set ORCHESTRATOR_DATABASE_URL if it is in another database.",
            run_id=run_id,
        )

    def team(self, tx: Transaction, digest: str) -> Team:
        return self.cache.team(tx, digest)
