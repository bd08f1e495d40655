"""The real engine and store, with the broker, the clock and the processes simulated.

One thing happens at a time, chosen by a seeded generator. Every transaction boundary is a point
at which a process may die, lose its commit's acknowledgement, or stall while the others go on.

One process acts at a time, but a step may have several threads. They take turns at their process's
lock, in an order that the seed doesn't decide. A stall holds that lock, and so freezes them all.
"""

import concurrent.futures
import itertools
import random
import sqlite3
import threading
from concurrent.futures import Future

import sqlalchemy as sa

from orchestrator.code.resolver import Resolver
from orchestrator.core.errors import CodeError, StorageError
from orchestrator.core.queues import DEFAULT_RANK
from orchestrator.core.step import ClaimLost
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.news import News
from orchestrator.engine.step.services import Services
from orchestrator.engine.step.supervisor import supervise
from orchestrator.engine.worker.worker import Worker
from orchestrator.store import schema, tables
from orchestrator.store.database import Database
from orchestrator.store.transaction import Transaction

LEASE = 10.0
TICK = LEASE / 5
WORKERS = 3
_SECONDS_TO_UNWIND = 60


class Crash(ClaimLost):
    """Unwinds a dead process. It can write nothing more, whatever catches this."""


class SimulatedDatabase(Database):
    """A process's view of the shared database."""

    def __init__(self, world, process):
        vars(self).update(vars(world.database))
        self._world, self._process = world, process

    def dedicated(self):
        return self

    def _retrying(self, transact, patience):
        while True:
            try:
                return transact()
            except sa.exc.OperationalError as error:
                assert "simulated" in str(error), error
                if not patience:
                    raise StorageError("simulated") from error

    def _transact(self, work, *, write):
        with self._process.lock:
            self._world.boundary(self._process, committed=False)
            result = super()._transact(work, write=write)
            if write:
                self._world.boundary(self._process, committed=True)
            return result


class Process:
    """Also the models of its worker."""

    def __init__(self, world):
        self.lock = threading.RLock()
        self.steps = []
        """The journal and the body of each step that it has started, until their threads end."""
        self._world = world
        self.alive, self.busy, self.at_upkeep = True, False, False
        self.engine = Engine(SimulatedDatabase(world, self), world.new_dispatcher())

    @staticmethod
    def of(claim):
        return claim.host.services.models

    def listed_window(self, model):
        return None

    def has_price(self, model):
        return False

    def start_call(self, request):
        future = Future()
        future.set_result(self._world.script.model(request))
        self.maybe_stall()
        return future

    def maybe_stall(self):
        with self.lock:
            self._world.maybe_stall()

    def await_threads(self):
        """A step's calls may outlast its claim, and must not act while another process does."""
        while self.steps:
            journal, body = self.steps.pop()
            concurrent.futures.wait([body], _SECONDS_TO_UNWIND)
            journal.frames.await_threads(_SECONDS_TO_UNWIND)
            assert body.done() and not journal.frames.running, "a step's thread never ended"


def supervise_in_a_process(journal, body):
    """Stands in for the runner's `supervise`, to learn of each step's threads."""
    Process.of(journal.claim).steps.append((journal, body))
    return supervise(journal, body)


class World:
    """Also the dispatcher of every process."""

    depths, is_shared = None, True

    def __init__(self, database, seed, script, *, fault_rate=0.0, crash_at=None):
        self.random = random.Random(seed)
        self.now = 1_000_000.0
        self.script = script
        self.fault_rate = fault_rate
        self.crash_at = crash_at
        self.boundaries = 0
        self.faults = []
        self.messages = []
        self.after_commit = lambda: None
        self.meanwhile = lambda: None
        """What an operator might do at any moment."""
        self.database = database
        database._clock = lambda: self.now
        database.write(lambda tx: [tx.execute(t.delete()) for t in (tables.runs, tables.workers)])
        self._names = itertools.count()
        self._stalls = 0
        self.workers = [self._start_worker() for _ in range(WORKERS)]

    news = News()

    def new_dispatcher(self):
        return self

    def send(self, wakeup):
        if not self._strikes("drop"):
            self.messages += [wakeup] * (2 if self._strikes("double") else 1)

    def may_skip(self, wakeup):
        return self.random.random() < 0.3

    def lost(self, now):
        return {(None, DEFAULT_RANK): now - 3}

    def boundary(self, process, *, committed):
        if not process.alive:
            raise Crash
        if committed:
            self.after_commit()
        self.boundaries += 1
        # Beats and sweeps far outnumber steps, and would soak up all the faults.
        weight = 0.04 if process.at_upkeep else 0.4
        if self.boundaries == self.crash_at or self._strikes("crash", weight):
            process.alive = False
            raise Crash
        if committed and self._strikes("lost acknowledgement", weight):
            raise sa.exc.OperationalError("COMMIT", None, sqlite3.OperationalError("simulated"))
        self.maybe_stall(weight)

    def maybe_stall(self, weight=1.0):
        """Freeze the process that is acting, often for longer than its lease."""
        if self._stalls < WORKERS - 1 and self._strikes("stall", weight):
            self._stalls += 1
            for _ in range(self.random.choice([2, 8, 16])):
                self.advance()
            self._stalls -= 1

    def as_client(self, action):
        """Do something from a client process, which starts again until it gets through."""
        while True:
            try:
                return action(Process(self).engine)
            except Crash:
                continue

    def advance(self):
        """Deliver any one message, or let time pass."""
        self.meanwhile()
        self.workers = [p if p.alive else self._start_worker() for p in self.workers]
        free = [process for process in self.workers if not process.busy]
        if self.messages and free and not self._strikes("delay"):
            wakeup = self.messages.pop(self.random.randrange(len(self.messages)))
            process = self.random.choice(free)
            self._act(process, process.worker.handle, wakeup)
            return
        self.now += TICK
        for process in free:
            self._act(process, process.worker.heartbeat.beat)
        if free:
            process = self.random.choice(free)
            self._act(process, process.worker.sweeper.sweep)

    def _act(self, process, action, *arguments):
        process.busy, process.at_upkeep = True, not arguments
        try:
            action(*arguments)
        except (Crash, StorageError):
            pass
        finally:
            process.await_threads()
            process.busy = False

    def _start_worker(self):
        process = Process(self)
        process.worker = Worker(
            process.engine,
            lease=LEASE,
            resolver=Resolver(self._function),
            services=Services(models=process),
        )
        process.worker.id = f"worker-{next(self._names)}"
        return process

    def _function(self, run, name):
        if name not in self.script.functions:
            raise CodeError(f"no worker has {name}")
        return self.script.functions[name]

    def _strikes(self, fault, weight=1.0):
        struck = self.random.random() < self.fault_rate * weight
        self.faults += [fault] * struck
        return struck


class SharedDatabase(Database):
    """One for many worlds, since compiling statements anew would take most of the time."""

    def __init__(self, file):
        super().__init__(f"sqlite:///{file}")
        sa.event.listen(self._engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous=0"))
        schema.prepare(self)
        self._onlooker = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        self._looking = threading.RLock()

    def look(self, check):
        """A read for the checks, which need no snapshot, as one process acts at a time."""
        with self._looking:
            return check(Transaction(self._onlooker, self._clock()))

    def close(self):
        self._onlooker.close()
        super().close()
