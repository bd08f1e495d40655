"""A process that executes steps: under Celery, on its own threads, or embedded in a program."""

import contextlib
import contextvars
import logging
import math
import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from orchestrator.code.resolver import Resolver
from orchestrator.core.errors import OrchestratorError, RunNotFound, StorageError
from orchestrator.core.fork_guard import fork_guard
from orchestrator.core.queues import DEFAULT_QUEUE
from orchestrator.core.step import ClaimLost, Park
from orchestrator.engine.run.coordinator import advance
from orchestrator.engine.run.depths import FRESH_SECONDS
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.step.claim import Claim
from orchestrator.engine.step.runner import run_step
from orchestrator.engine.step.services import Services
from orchestrator.engine.step.slots import Slot, see_through
from orchestrator.engine.worker.heartbeat import Heartbeat
from orchestrator.engine.worker.sweeper import Sweeper
from orchestrator.store import upkeep
from orchestrator.store.tables import RunRow, StepRow
from orchestrator.store.transaction import Transaction

T = TypeVar("T")

logger = logging.getLogger(__name__)

# A step that kills its process takes its neighbours with it. Holding fewer of the suspects at
# once singles out the culprit before an innocent step runs out of losses.
_MOST_HELD_BY_LOSSES = {2: 16, 3: 4, 4: 1}
HAND_BACK_SECONDS = 2.0


def _new_id() -> str:
    host = re.sub(r"[^\w.-]", "_", socket.gethostname())
    return f"{host}-{os.getpid()}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class WorkerIdentity:
    """What a worker is known as. Under a prefork pool, all its processes share one."""

    queues: Sequence[str] = (DEFAULT_QUEUE,)
    slots: int = 1
    id: str = field(default_factory=_new_id)
    introduce: Callable[[Transaction], None] = lambda tx: None
    """This is called when the database has no row for the worker: at first, or after a restore."""
    max_abandoned: float = math.inf
    on_too_many_abandoned: Callable[[], None] = lambda: None
    on_newer_schema: Callable[[], None] = lambda: None


class Worker:
    """A worker acts on wake-ups. It is the `Host` of the steps that it runs."""

    def __init__(
        self,
        engine: Engine,
        *,
        lease: float,
        resolver: Resolver,
        own_runs: Callable[[], upkeep.OwnRuns] = lambda: None,
        variables_of: Callable[[str], contextvars.Context] = lambda _: contextvars.copy_context(),
        services: Services | None = None,
        identity: WorkerIdentity | None = None,
    ) -> None:
        """`own_runs()` gives an embedded worker's runs, or None for a worker that serves all."""
        self.identity = identity or WorkerIdentity()
        self.id = self.identity.id
        self._tag = secrets.token_hex(4)
        self.process = upkeep.process_name(self.id, self._tag)
        self.engine = engine
        self.lease = lease
        self.resolver = resolver
        self.own_runs = own_runs
        self.variables_of = variables_of
        self.services = services or Services()
        self.draining = False
        self.stopped = threading.Event()
        # Each has its own connection: waiting for the steps' pool would let live leases expire.
        self._own_databases = (engine.database.dedicated(), engine.database.dedicated())
        self.heartbeat = Heartbeat(self, self._own_databases[0])
        for_sweeps = replace(engine, database=self._own_databases[1])
        self.sweeper = Sweeper(for_sweeps, self.heartbeat, own_runs, self.identity.slots)
        self._claims: dict[str, Claim] = {}
        self._tokens: set[str] = set()
        self._suspects: dict[str, int] = {}
        """By slot token, the losses of each step that is claimed here and has lost workers."""
        self._claims_changed = threading.Condition()
        self._sweep_now = threading.Event()
        self._abandoned: dict[Future[Any], float] = {}

    @property
    def is_embedded(self) -> bool:
        return self.own_runs() is not None

    @property
    def is_resting(self) -> bool:
        """Whether it is embedded and between runs, and so leaves the database alone."""
        return self.own_runs() == () and not self._tokens

    def handle(self, wakeup: Wakeup) -> None:
        """Act on one message, and return once its claims have ended, even if their code hangs."""
        see_through(self.act_on(wakeup))

    def act_on(self, wakeup: Wakeup) -> Slot[None]:
        """Act on one message. This never raises, since the sweep resends what wasn't stored."""
        try:
            if self.draining:
                self.engine.dispatcher.send(wakeup)
            elif wakeup.step is None:
                self.engine.change(wakeup.run_id, self._coordinate)
            else:
                with self._slot() as token:
                    occupy = partial(self._occupy, token)
                    yield from run_step(self, wakeup.run_id, wakeup.step, token, occupy)
        except RunNotFound:
            logger.warning("run %r is not in %s", wakeup.run_id, self.engine.database)
        except Exception as error:
            _log_failure(f"work on run {wakeup.run_id!r}", error)

    def _coordinate(self, run: LockedRun) -> None:
        """Only a process that would execute a run lets it in, or it might keep a place for ever."""
        own_runs = self.own_runs()
        is_ours = not run.row.local if own_runs is None else run.row.id in own_runs
        if is_ours or not (run.live and run.row.gate):
            advance(self.engine, run)

    def start(self, *, sweep_every: float | None = 1.0) -> None:
        """Begin beating and sweeping, on threads that no broker or busy slot can stop."""
        if self.own_runs() is None:
            self.engine.database.write(self._announce)
        for_beats, for_sweeps = self._own_databases
        self.repeat("heartbeat", self.heartbeat.beat, self.heartbeat.interval, for_beats.close)
        if sweep_every:
            self.repeat("sweep", self.sweeper.sweep, sweep_every, for_sweeps.close, self._sweep_now)
            if (refill := self.sweeper.refill) and (depths := self.engine.dispatcher.depths):
                self.repeat("refill", refill.if_needed, FRESH_SECONDS, alarm=depths.runs_low)

    def repeat(
        self,
        name: str,
        duty: Callable[[], None],
        interval: float,
        clean_up: Callable[[], None] = lambda: None,
        alarm: threading.Event | None = None,
    ) -> None:
        """Call `duty` on a new thread until the worker stops: now, at intervals and on `alarm`."""

        def loop() -> None:
            failing = False
            while not self.stopped.is_set():
                try:
                    with fork_guard.at_work():
                        duty()
                    failing = False
                except Exception as error:
                    if not failing:
                        _log_failure(f"the {name}", error)
                    failing = True
                if (alarm or self.stopped).wait(interval) and alarm:
                    alarm.clear()
            clean_up()

        threading.Thread(target=loop, name=f"orchestrator-{name}", daemon=True).start()

    def report_alive(self, tx: Transaction) -> None:
        """Extend an embedded worker's reservation of its runs, or any other worker's own row."""
        if (own_runs := self.own_runs()) is not None:
            upkeep.reserve_runs(tx, own_runs, self.id, tx.now + self.lease)
        elif not self.draining:
            self._announce(tx)

    def _announce(self, tx: Transaction) -> None:
        queues, slots = self.identity.queues, self.identity.slots
        if upkeep.announce(tx, self.id, tx.now + self.lease, queues, slots):
            self.identity.introduce(tx)

    def abandon(self, body: Future[Any]) -> None:
        """Track a step's thread if it goes on after its claim, since Python can't stop a thread."""
        if not body.done():
            self._abandoned[body] = time.monotonic()
            body.add_done_callback(lambda _: self._abandoned.pop(body, None))

    def count_abandoned(self) -> None:
        """Ask for the worker to be replaced if too many abandoned threads are still running."""
        # One that is only unwinding, as after a cancel, is gone within moments.
        stuck = sum(
            time.monotonic() - at > HAND_BACK_SECONDS for at in list(self._abandoned.values())
        )
        if stuck >= self.identity.max_abandoned and not self.draining:
            logger.error(
                "%d threads hang in code that was given up on, so this worker leaves", stuck
            )
            self.identity.on_too_many_abandoned()

    def drain_for_newer_schema(self, refusal: StorageError) -> None:
        """Drain, since the database has been migrated and nothing more can be stored from here."""
        if not self.draining:
            logger.error("worker %s leaves its steps to newer ones: %s", self.id, refusal)
            self.draining = True
            self.identity.on_newer_schema()
        for claim in self.claims():
            claim.interrupt(ClaimLost())

    def sweep_soon(self) -> None:
        self._sweep_now.set()

    def stop(self, grace: float = 0) -> None:
        """Start no new step or call. Those in flight get `grace` seconds, then are handed back."""
        self.draining = True
        self.release(grace=grace)
        self.stopped.set()
        self._sweep_now.set()
        if self.own_runs() is None:
            with contextlib.suppress(StorageError):
                self.engine.database.write(lambda tx: upkeep.retire(tx, self.id), patience=0)

    def release(self, run_id: str | None = None, *, grace: float = 0) -> None:
        """Hand back the steps of one run, or all, that haven't ended within `grace` seconds."""
        if not self.block_until_free(run_id, grace):
            for claim in self.claims(run_id):
                claim.interrupt(Park(delay=0))
            self.block_until_free(run_id, HAND_BACK_SECONDS)

    def block_until_free(self, run_id: str | None, timeout: float | None) -> bool:
        with self._claims_changed:
            return self._claims_changed.wait_for(lambda: not self.claims(run_id), timeout)

    def once_free(self, run_id: str, timeout: float, action: Callable[[], T]) -> T | None:
        """Do `action` at a moment when no step of the run is claimed here, if one comes in time."""
        with self._claims_changed:
            return action() if self.block_until_free(run_id, timeout) else None

    def claims(self, run_id: str | None = None) -> list[Claim]:
        """The claims of one root and its descendants, or all."""
        with self._claims_changed:
            return [claim for claim in self._claims.values() if run_id in (None, claim.root_id)]

    def busy_slots(self) -> list[str]:
        """The tokens of the slots that are claiming a step, or running one."""
        return list(self._tokens)

    @contextlib.contextmanager
    def _slot(self) -> Iterator[str]:
        """Yield a token with which to claim steps, one after another, and free it at the end."""
        self._tokens.add(token := self._tag + secrets.token_hex(8))
        try:
            yield token
        finally:
            self._tokens.discard(token)
            with self._claims_changed:
                self._suspects.pop(token, None)
                self._claims.pop(token, None)
                self._claims_changed.notify_all()

    def _occupy(self, token: str, claim: Claim) -> None:
        """Replace the slot's last claim, so that a run never looks free between two steps."""
        with self._claims_changed:
            if token in self._claims:
                self._suspects.pop(token, None)
            self._claims[token] = claim
        if not self._serves(claim.root_id):
            # The worker was told to release the run while this step was being claimed.
            claim.interrupt(Park(delay=0))

    def may_claim(self, run: RunRow, step: StepRow, token: str) -> bool:
        if self.own_runs() is None and (run.local or step.queue not in self.identity.queues):
            return False
        if (most := _MOST_HELD_BY_LOSSES.get(step.losses)) is not None:
            # The step is counted at once, since other threads are claiming at the same moment.
            with self._claims_changed:
                self._suspects.pop(token, None)
                if list(self._suspects.values()).count(step.losses) >= most:
                    return False
                self._suspects[token] = step.losses
        return self._serves(run.root_id or run.id)

    def _serves(self, run_id: str) -> bool:
        own_runs = self.own_runs()
        return not self.draining and (own_runs is None or run_id in own_runs)


def _log_failure(what: str, error: Exception) -> None:
    expected = isinstance(error, OrchestratorError)
    logger.warning("%s failed, and will be tried again: %s", what, error, exc_info=not expected)
