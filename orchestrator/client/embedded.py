"""The embedded worker, which executes a program's own runs on threads when there is no broker."""

import atexit
import contextlib
import logging
import os
import queue
import threading
import time
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field, replace
from functools import partial

from orchestrator.code.resolver import Resolver, StoredRun
from orchestrator.core.code import Function
from orchestrator.core.errors import OrchestratorError, StorageError
from orchestrator.core.result import LIVE
from orchestrator.core.step import ClaimLost, Park
from orchestrator.engine.run import coordinator, submissions
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.step import deliveries
from orchestrator.engine.step.services import Services
from orchestrator.engine.transport.pool import ThreadDispatcher
from orchestrator.engine.worker.worker import HAND_BACK_SECONDS, Worker, WorkerIdentity
from orchestrator.store import runs, trees, upkeep
from orchestrator.store.presence import Presence, revoke_leases_of_the_dead
from orchestrator.store.run_rows import Replica
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

logger = logging.getLogger(__name__)

_OPEN_FILES = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 1024
THREADS = min(max(_OPEN_FILES * 3 // 4, 256), 2000)
"""The most steps at once. One that waits on a model holds a socket, which counts as a file."""
_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.2, 1.0
_POLL_SECONDS_A_RUN = 0.005
"""A poll's cost grows with the runs, so with many it is as rare as any other worker's sweep."""
_IDLE_SECONDS = 5.0

Resolve = Callable[[StoredRun, str], Function]


@dataclass
class Stay:
    """A run's stay in this process, from when it starts executing here until it halts."""

    is_over: bool = False
    has_completed: bool = False
    pid: int = field(default_factory=os.getpid)
    """A forked child has a copy of the stay, and none of its threads."""
    replica: Replica | None = None
    """A run that began here has one, until it grows long or takes an ordinary transaction."""


@dataclass
class Attendance:
    """What a run is executed with. Only the worker holds this, so that it keeps no client alive."""

    nonce: str
    resolve: Resolve
    variables: Context
    owners: set[object]
    stay: Stay = field(default_factory=Stay)


class EmbeddedWorker:
    """This worker executes its runs whether or not anyone waits for them.

    With none left it rests, and closes unless another comes within moments.
    """

    def __init__(
        self,
        engine: Engine,
        lease: float,
        services: Services,
        on_close: Callable[["EmbeddedWorker"], None],
    ) -> None:
        self._pid, self._on_close = os.getpid(), on_close
        self._runs: dict[str, Attendance] = {}
        self._lock = threading.Lock()
        self.is_closed = False
        self._busy_at = time.monotonic()
        self._halting: queue.SimpleQueue[tuple[RunRow, Stay]] = queue.SimpleQueue()
        self._pool = ThreadDispatcher(THREADS, news=engine.dispatcher.news)
        self._engine = replace(engine, dispatcher=self._pool, on_commit=self._on_commit)
        self._worker = Worker(
            self._engine,
            lease=lease,
            resolver=Resolver(self._resolve),
            own_runs=lambda: tuple(self._runs),
            variables_of=self._variables_of,
            services=services,
            identity=WorkerIdentity(on_newer_schema=self._close_soon),
        )
        self._presence: Presence | None = None

    @property
    def is_idle(self) -> bool:
        return not self._runs

    def execute(self, run_id: str, wanted: Attendance) -> Stay | None:
        """Start executing a run, or join those for whom it is executing already.

        It returns None if this worker has closed, so the caller must make another.
        """
        stay = self._attend(run_id, wanted)
        if stay and not self._engine.change(run_id, self._reserve):
            self._take_over()
        return stay

    def execute_new(self, submission: submissions.Submission, wanted: Attendance) -> RunRow | None:
        """Store a run, reserve it and make its first steps, in one round trip.

        After None, the caller must submit it in the ordinary way, and may then find it stored.
        """
        self._busy_at = time.monotonic()
        begin = partial(submissions.draft_of, self._engine, submission)
        if (drafted := self._engine.commit_draft(begin, self._reserve)) is None:
            return None
        run, _ = drafted
        wanted.stay.replica = Replica(run.found_version)
        # Not before the commit, since the id may be that of another's run.
        is_attended = self._attend(run.row.id, wanted) is wanted.stay
        self._engine.publish(run)
        return run.row if is_attended else None

    def _attend(self, run_id: str, wanted: Attendance) -> Stay | None:
        self._leave_if_replaced(run_id, wanted.nonce)
        with self._lock:
            if self.is_closed:
                return None
            attendance = self._runs.setdefault(run_id, wanted)
            attendance.owners |= wanted.owners
            if self._presence is None:
                self._open()
            return attendance.stay

    def _leave_if_replaced(self, run_id: str, nonce: str) -> None:
        """A run that has taken a deleted one's id must not get that one's code and variables."""
        if (active := self._runs.get(run_id)) and active.nonce != nonce:
            with self._lock:
                if self._runs.get(run_id) is active:
                    self._runs.pop(run_id, None)
            self._announce(run_id, active)

    def _open(self) -> None:
        """This waits for the first run, or the watcher might close the worker before that."""
        self._presence = Presence(self._engine.database, self._worker.id)
        atexit.register(self.close)
        self._pool.open(self._worker.act_on)
        self._worker.start(sweep_every=2 * _SLOWEST_POLL_SECONDS)  # and at each poll
        threading.Thread(target=self._watch, name="orchestrator-watch", daemon=True).start()

    def sweep_soon(self) -> None:
        self._worker.sweep_soon()

    def leave(self, owner: object, run_id: str | None = None) -> None:
        """Stop executing one run, or all, for a client. Those that others wait for go on."""
        for active_id, active in tuple(self._runs.items()):
            if run_id in (None, active_id) and owner in active.owners:
                active.owners.discard(owner)
                if not active.owners:
                    self._release(active_id, self._runs.pop(active_id, None))

    def _release(self, run_id: str, active: Attendance | None) -> None:
        """Hand a run's steps back, so that it can go on at once elsewhere."""
        if active is not None:
            self._worker.release(run_id)
            with contextlib.suppress(OrchestratorError):  # then it lapses with the lease
                self._engine.change(run_id, self._unreserve, patience=0)
            self._announce(run_id, active)

    def _announce(self, run_id: str, left: Attendance) -> None:
        self._busy_at, left.stay.is_over = time.monotonic(), True
        self._pool.news.ring(run_id, has_halted=True)

    def close_if_idle(self) -> None:
        with self._lock:
            self.is_closed |= (is_idle := self.is_idle)
        if is_idle:
            self.close()

    def close(self) -> None:
        if self._pid == os.getpid():
            self.is_closed = True
            self._pool.close()
            for run_id in tuple(self._runs):
                self._release(run_id, self._runs.pop(run_id, None))
            self._worker.stop()
            # If threads are left, the file stays too, to show that we died.
            if self._pool.join(HAND_BACK_SECONDS) and self._presence:
                self._presence.close()
            atexit.unregister(self.close)
            self._on_close(self)

    def die(self) -> None:
        """Stop as a killed process would: hand nothing back, and let the leases be taken."""
        self._worker.draining = True
        for claim in self._worker.claims():
            claim.interrupt(ClaimLost())
        self._worker.block_until_free(None, None)
        self._pool.close()
        self._pool.join(HAND_BACK_SECONDS)  # for the slots that were just claiming a step
        self._engine.database.write(lambda tx: upkeep.revoke(tx, self._worker.id))
        self.close()

    def _close_soon(self) -> None:
        """Have the watcher close this worker. Callers that wait then retry, and see the cause."""
        with self._lock:
            self.is_closed = True

    def _on_commit(self, run: LockedRun) -> None:
        self._leave_if_replaced(run.row.id, run.row.nonce)  # a sweep may find it before its caller
        stay = active.stay if (active := self._runs.get(run.row.id)) else Stay()
        if (replica := stay.replica) and not replica.follow(run.tx, run.found_version, run.row):
            stay.replica = None
        if not run.live and not run.row.deliveries and not run.row.parent_id:
            self._halting.put((run.row, stay))

    def _reserve(self, run: LockedRun) -> bool:
        """Reserve the run for this process, so that other workers leave its steps alone.

        It returns whether it also started the run, in which case no work waits for a sweep.
        """
        if run.live or run.row.deliveries or run.row.has_open_batches:
            run.row.attended_by = self._worker.id
            run.row.attended_until = run.tx.now + self._worker.lease
        if is_new := run.row.status == "pending":
            coordinator.advance(self._engine, run)
        return is_new

    def _unreserve(self, run: LockedRun) -> None:
        if run.row.attended_by in (None, self._worker.id):
            run.row.attended_by, run.row.attended_until = None, 0

    def _resolve(self, run: StoredRun, name: str) -> Function:
        if (active := self._runs.get(run.root_id or run.id)) is None:
            raise Park(delay=0)
        return active.resolve(run, name)

    def _variables_of(self, root_id: str) -> Context:
        active = self._runs.get(root_id)
        return active.variables if active else Context()

    def _watch(self) -> None:
        next_poll = 0.0
        while not self.is_closed:
            try:
                if (seconds := next_poll - time.monotonic()) > 0:
                    self._hear_of_halts(seconds)
                else:
                    wanted = max(_POLL_SECONDS, len(self._runs) * _POLL_SECONDS_A_RUN)
                    next_poll = time.monotonic() + min(wanted, _SLOWEST_POLL_SECONDS)
                    self._poll()
            except StorageError as error:
                logger.debug("%s", error)  # the heartbeat reports an outage
            with self._lock:
                has_rested = time.monotonic() > self._busy_at + _IDLE_SECONDS
                self.is_closed |= has_rested and self.is_idle
        self.close()

    def _hear_of_halts(self, timeout: float) -> None:
        """Leave the runs that commits of this process have halted."""
        halted: list[tuple[RunRow, Stay]] = []
        with contextlib.suppress(queue.Empty):
            halted.append(self._halting.get(timeout=timeout))
            while True:
                halted.append(self._halting.get_nowait())
        for row, stay in halted:
            # Any other may have been resumed since. And a later stay may be a new run's of that id.
            active = self._runs.get(row.id)
            if row.status == "completed" and active and active.stay is stay:
                self._leave_if_halted(row.id, row)
        self._look_at({row.id for row, _ in halted} & self._runs.keys())

    def _poll(self) -> None:
        """Look for what is due, and for what other processes have done."""
        if run_ids := set(self._runs):
            self._take_over()
            live = self._engine.database.quick_read(partial(runs.live_among, run_ids=run_ids))
            self._look_at(run_ids - live)

    def _take_over(self) -> None:
        """Go on with what is due, and with what dead processes of this machine have left."""
        revoke_leases_of_the_dead(self._engine.database, self._worker.id)
        self._worker.sweep_soon()

    def _look_at(self, run_ids: set[str]) -> None:
        if run_ids:
            rows = self._engine.database.quick_read(lambda tx: runs.find_all(tx, run_ids))
            for run_id in run_ids:
                self._leave_if_halted(run_id, rows.get(run_id))

    def _has_work_left(self, row: RunRow) -> bool:
        """Whether a run that has halted has callbacks to deliver, or children that go on."""

        def look(tx: Transaction) -> bool:
            goes_on = row.has_children and trees.is_at_work(tx, row.id)
            return goes_on or deliveries.are_imminent(tx, row)

        return bool(row.deliveries or row.has_children) and self._engine.database.read(look)

    def _leave_if_halted(self, run_id: str, row: RunRow | None) -> None:
        if row is None or row.status in ("completed", "cancelled"):
            for claim in self._worker.claims(run_id):
                if not claim.row.delivery:
                    claim.interrupt(ClaimLost())
        if row is None or not (row.status in LIVE or self._has_work_left(row)):
            # A paused run's calls in flight are let finish, or exiting would throw them away.
            left = self._worker.once_free(run_id, 0.05, partial(self._runs.pop, run_id, None))
            if left and row and row.status == "completed" and row.attended_by is None:
                left.stay.has_completed = True
                self._announce(run_id, left)  # its last commit has ended the reservation
            else:
                self._release(run_id, left)
