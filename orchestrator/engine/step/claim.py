"""A claim is one worker's right to run one step. Every write for that step goes through it.

Each claim raises the step's `epoch`. A write first checks that the epoch is still its own, which
is the *fence* that keeps out a worker whose lease has been taken over.
"""

import concurrent.futures
import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from orchestrator.code.resolver import Resolver
from orchestrator.core.commands import Work
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import RunNotFound, StorageError
from orchestrator.core.log import Log
from orchestrator.core.step import Charge, ClaimLost, Interruption
from orchestrator.engine.run import budgets
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun, work_of
from orchestrator.engine.step.repeats import Repeats
from orchestrator.engine.step.services import Services
from orchestrator.engine.step.state_merge import StepState
from orchestrator.store import calls, steps
from orchestrator.store.tables import CallRow, RunRow, StepRow
from orchestrator.store.transaction import Transaction
from orchestrator.store.upkeep import ClaimKey
from orchestrator.teams import nested_flows, views

T = TypeVar("T")


class Host(Protocol):
    """What a step needs from the process that runs it. `Worker` is the one implementation."""

    id: str
    engine: Engine
    services: Services
    lease: float
    """The seconds for which a claim stays valid without a heartbeat."""
    draining: bool
    """The process is shutting down, so no new call may start."""
    stopped: threading.Event
    resolver: Resolver
    variables_of: Callable[[str], contextvars.Context]
    """Gives the context variables that the functions of a root and its children see."""

    @property
    def is_embedded(self) -> bool:
        """Whether it runs a program's own runs, which may so use lambdas."""

    def may_claim(self, run: RunRow, step: StepRow, token: str) -> bool:
        """Whether the slot with this token may run the step now."""

    def abandon(self, body: Future[Any]) -> None:
        """Take note of a step's thread, in case it goes on after its claim has ended."""


class TimedOut(Interruption):
    """The attempt has used up its time."""


@dataclass(frozen=True)
class PendingClaim:
    """A claim whose transaction has not committed yet.

    Whatever can fail to load is loaded in that transaction, so that a failure undoes the claim.
    """

    run: LockedRun
    step: StepRow
    work: Work
    root: Team
    earlier: Log
    pin: object
    """This keeps the log in the cache."""
    journal: list[CallRow]

    def log(self) -> Log:
        """The events that the step needs. Call this only after the commit.

        A step that was made in the same transaction also sees that transaction's events.
        """
        needed = _events_needed(self.step)
        if self.earlier.last_id == needed:
            return self.earlier
        return self.earlier.followed_by(self.run.saved_events).upto(needed)


def _events_needed(step: StepRow) -> int:
    """A step's view of the state may be newer than its view of the other events."""
    return max(step.position, step.state_at or 0)


def try_claim(host: Host, run: LockedRun, number: int, token: str) -> PendingClaim | None:
    """Claim a step. Returns None for a late or duplicate message, or if it can't run here now."""
    if (step := run.step(number)) is None:
        return None
    # The step is ours already if an earlier try committed and its acknowledgement was lost.
    if step.status != "running" or step.claim_token != token:
        if step.status != "ready" or not host.may_claim(run.row, step, token):
            return None
        if not run.admits(step):
            run.park(step)
            return None
        if not (step.attempt > 1 or step.losses or step.outage_since or step.declined_by):
            run.note_progress()
        steps.update(
            run.tx,
            step,
            status="running",
            epoch=step.epoch + 1,
            worker=host.id,
            claim_token=token,
            claimed_at=run.tx.now,
            lease_until=run.tx.now + host.lease,
            state_at=step.state_at or (step.position if step.delivery else run.row.last_event),
        )
    work, root = work_of(step), host.engine.team(run.tx, step.definition)
    pin = host.engine.cache.logs.pin(run.row)
    log = host.engine.cache.log_for(run, step, work, _events_needed(step))
    journal = calls.of_step(run.tx, step) if step.epoch > 1 else []
    return PendingClaim(run, step, work, root, log, pin, journal)


class Claim:
    """A committed claim: what was loaded for the step, its fenced writes, and its interruption."""

    def __init__(self, host: Host, pending: PendingClaim) -> None:
        step, newest = pending.step, pending.log()
        self.host, self.pid = host, os.getpid()
        self.row, self.run_row, self.work = step, pending.run.row, pending.work
        self.run_id, self.nonce = step.run_id, self.run_row.nonce
        self.root_id = self.run_row.root_id or self.run_id
        self.log = newest.upto(step.position)
        """The events of all the run's teams, up to the step's position."""
        self._pin = pending.pin
        self.teams = nested_flows.lineage(pending.root, views.path_of(self.log, step.scope))
        """The run's team, and each nested one down to the step's own."""
        owner = views.state_owner(self.log, step.scope)
        self.shared = StepState(newest, owner, step, self.work.who)
        self.repeats = Repeats(self.run_row, self.log, self.teams, step, self.work.task)
        self.journal = pending.journal
        """The rows that earlier claims have stored."""
        self.tokens: list[int] = []
        """What each call of this claim has used."""
        self.in_outage = step.outage_since is not None
        self.ends_at = time.monotonic() + step.timeout - step.worked
        self.interrupted: Future[Interruption] = Future()
        self.stirred = threading.Event()
        self.on_stir: Callable[[], None] | None = None
        self.writing = threading.RLock()
        """The step's threads write one at a time, as the run's lock would have them do anyway."""
        self.riders: list[Callable[[LockedRun], None]] = []
        """These writes share the next commit. If its own work is refused, they commit alone."""
        self.told_to_stop = False
        """User code has seen `ctx.cancelled` set, so what it returns may be unfinished."""

    @property
    def key(self) -> ClaimKey:
        return self.run_id, self.row.number, self.row.epoch

    def holds(self, run: LockedRun) -> bool:
        """Whether no other claim has replaced this one, whatever its lease says."""
        step = run.step(self.row.number)
        if step is None or step.status != "running" or step.epoch != self.row.epoch:
            return False
        return step.claim_token == self.row.claim_token  # a restored database counts epochs again

    def fenced_step(self, run: LockedRun) -> StepRow:
        """The step's row. Raises ClaimLost if this claim was replaced."""
        if not self.holds(run) or (step := run.step(self.row.number)) is None:
            raise ClaimLost
        return step

    def write(self, work: Callable[[LockedRun], T]) -> T:
        """Change the run. This waits out a database outage, since a paid result may be at stake."""
        return self._with_riders(self._change, work)

    def write_quickly(self, work: Callable[[LockedRun], T]) -> T:
        """Like `write`, but tried as a draft first. It is for the writes that every turn makes."""
        return self._with_riders(self._draft_or_change, work)

    def commit_riders(self) -> None:
        with self.writing:
            riders, self.riders = self.riders, []
            if riders:
                with self.host.engine.write_queues.turn(self.run_id):
                    self._draft_or_change(lambda run: [rider(run) for rider in riders])

    def read(self, query: Callable[[Transaction], T]) -> T:
        self.commit_riders()
        return self._until_reachable(lambda: self.host.engine.database.read(query, patience=2))

    def quick_read(self, query: Callable[[Transaction], T]) -> T:
        self.commit_riders()
        database = self.host.engine.database
        return self._until_reachable(lambda: database.quick_read(query, patience=2))

    def charge(self, run: LockedRun, charge: Charge | None, *, counted: bool = False) -> None:
        """Check the budget and take from the rate limits. Raises Park if the call can't be made."""
        has_price = self.host.services.models.has_price
        budgets.check_budget(run.tx, run.row, charge, has_price, counted=counted)
        if charge is not None:
            limits = [limit for team in self.teams for limit in team.rate_limits()]
            limits = charge.model.rate_limits(charge.tokens, limits)
            budgets.take_from_rate_limits(run.tx, charge.model, limits)

    def interrupt(self, reason: Interruption) -> None:
        """Give up on the step's code. Any thread may call this, and the first reason counts."""
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            self.interrupted.set_result(reason)
        self.stir()

    def stir(self) -> None:
        """Wake the step's supervisor, or have one started. Any thread may call this."""
        self.stirred.set()
        if on_stir := self.on_stir:
            on_stir()

    def result_of(self, future: Future[T]) -> T:
        """The future's result. On an interruption, cancel the future and raise."""
        either: list[Future[Any]] = [future, self.interrupted]
        concurrent.futures.wait(either, return_when=concurrent.futures.FIRST_COMPLETED)
        if future.done():
            return future.result()
        future.cancel()
        raise self.interrupted.result()

    def _with_riders(
        self, commit: Callable[[Callable[[LockedRun], T]], T], work: Callable[[LockedRun], T]
    ) -> T:
        def after_riders(run: LockedRun) -> T:
            for rider in self.riders:
                rider(run)
            return work(run)

        with self.writing:
            try:
                with self.host.engine.write_queues.turn(self.run_id):
                    result = commit(after_riders)
            except BaseException:
                self.commit_riders()
                raise
            self.riders = []
            return result

    def _change(self, work: Callable[[LockedRun], T]) -> T:
        def work_and_renew(run: LockedRun) -> T:
            result = self._if_same_run(work)(run)
            self._renew_if_passed_over(run)
            return result

        change = partial(self.host.engine.change, self.run_id, work_and_renew, patience=2)
        try:
            return self._until_reachable(change)
        except RunNotFound:
            raise ClaimLost from None

    def _renew_if_passed_over(self, run: LockedRun) -> None:
        """The heartbeat skips locked rows, so a step that writes all the time must renew itself."""
        if self.interrupted.done():  # its code may still write, but nobody will end the step
            return
        step, until = run.tx.steps.get(self.key[:2]), run.tx.now + self.host.lease
        if step and self.holds(run) and (step.lease_until or 0) < until - self.host.lease / 4:
            steps.update(run.tx, step, lease_until=until)

    def _draft_or_change(self, work: Callable[[LockedRun], T]) -> T:
        drafted = self.host.engine.draft(self.run_id, self._if_same_run(work))
        return drafted[0] if drafted else self._change(work)

    def _if_same_run(self, work: Callable[[LockedRun], T]) -> Callable[[LockedRun], T]:
        def checked(run: LockedRun) -> T:
            if run.row.nonce != self.nonce:  # our run was deleted, and another has taken its id
                raise ClaimLost
            return work(run)

        return checked

    def _until_reachable(self, use_database: Callable[[], T]) -> T:
        while True:
            try:
                return use_database()
            except StorageError as error:
                if error.code != StorageError.code:
                    raise
                if self.host.stopped.is_set():
                    raise ClaimLost from error
