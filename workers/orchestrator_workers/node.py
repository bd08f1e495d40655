"""One worker as its operator sees it: one process, or a prefork pool's parent and children."""

import logging
import mmap
import os
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from orchestrator import models
from orchestrator.client.backend import open_database
from orchestrator.code.resolver import Resolver
from orchestrator.core.secrets import without_password
from orchestrator.core.settings import Settings
from orchestrator.engine.run.dispatch import Dispatcher, Wakeup
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.step import telemetry
from orchestrator.engine.step.services import Services
from orchestrator.engine.step.slots import Slot
from orchestrator.engine.worker.lookout import LOOK_SECONDS, Lookout
from orchestrator.engine.worker.resumer import Resumer
from orchestrator.engine.worker.signs import BrokerSign, Signs
from orchestrator.engine.worker.worker import HAND_BACK_SECONDS, Worker, WorkerIdentity
from orchestrator.store import schema
from orchestrator_workers.monitor import Counters, serve_monitor
from orchestrator_workers.served_code import ServedCode

logger = logging.getLogger(__name__)

EXIT_ABANDONED, EXIT_NEWER_SCHEMA = 70, 78
_STOPPING, _EXIT_CODE = 0, 1
_POLL_SECONDS = 0.1


class Node:
    def __init__(
        self,
        settings: Settings,
        code: ServedCode,
        queues: Sequence[str],
        slots: int,
        dispatcher: Callable[[], Dispatcher],
        services: Services,
        sign: Callable[[str], BrokerSign | None] = lambda process: None,
    ) -> None:
        """`dispatcher` and `sign` are called once in each process."""
        self.settings, self._code = settings, code
        self._dispatcher, self._services = dispatcher, services
        self._sign = sign
        self._identity = WorkerIdentity(
            queues,
            slots,
            introduce=code.register,
            max_abandoned=settings.max_abandoned,
            on_too_many_abandoned=partial(self._leave, EXIT_ABANDONED),
            on_newer_schema=partial(self._leave, EXIT_NEWER_SCHEMA),
        )
        self._pid = os.getpid()
        self._flags = mmap.mmap(-1, 2)  # shared with children, which get no signal of a shutdown
        self._counters = Counters()
        self._is_ready = False
        self._workers: dict[int, Worker] = {}
        self._signs: dict[Worker, Signs] = {}
        self._making = threading.Lock()
        self._stopping = threading.Thread(target=self._stop, name="orchestrator-stop")
        with closing(open_database(settings)) as database:
            schema.prepare(database)
        self.worker = self._new_worker()
        if code.calls_models:
            models.preload()  # or the first model call, perhaps a takeover's, would wait for it

    @property
    def exit_code(self) -> int:
        return self._flags[_EXIT_CODE]

    @property
    def team_names(self) -> list[str]:
        return sorted({team.name for team in self._code.teams})

    def start(self, *, sweep_every: float = 1.0, monitor: str | None = None) -> None:
        if monitor:
            serve_monitor(monitor, self.worker, self._counters, lambda: self._is_ready)
        self._start(self.worker, sweep_every)

    def say_ready(self) -> None:
        url, identity, self._is_ready = self.settings.broker_url, self._identity, True
        broker = f"the broker {without_password(url)}" if url else "no broker"
        places = f"{self.worker.engine.database}, {broker}"
        logger.info(
            "worker %s is ready: %d slots for %s, %s; teams: %s",
            identity.id,
            identity.slots,
            ",".join(identity.queues),
            places,
            ", ".join(self.team_names) or "none",
        )
        # The resumer starts only now: it may import modules, and a pool must not fork meanwhile.
        resumer = Resumer(self.worker, self._code.registry)
        self.worker.repeat("search for paused runs", resumer.look, self.worker.lease)

    def act_on(self, wakeup: Wakeup) -> Slot[None]:
        with self._making:
            if (worker := self._workers.get(os.getpid())) is None:
                worker = self._new_worker()
                self._start(worker, sweep_every=None)
                threading.Thread(target=self._stop_with_parent, args=(worker,), daemon=True).start()
        yield from worker.act_on(wakeup)
        if worker is not self.worker:
            telemetry.flush()

    def begin_stopping(self) -> None:
        """Stop on a thread that times the grace period, since Celery would wait without limit."""
        if os.getpid() == self._pid and self._stopping.ident is None:
            self.worker.draining, self._flags[_STOPPING] = True, 1
            self._stopping.start()

    def stop(self) -> None:
        self.begin_stopping()
        self._stopping.join()

    def _new_worker(self) -> Worker:
        database = open_database(self.settings)
        database.schema = schema.HEAD
        engine = Engine(database, self._dispatcher(), on_commit=self._counters.count)
        worker = self._workers[os.getpid()] = Worker(
            engine,
            lease=self.settings.lease,
            resolver=Resolver(lambda run, name: self._code.registry.resolve(name, run.team)),
            services=self._services,
            identity=self._identity,
        )
        return worker

    def _start(self, worker: Worker, sweep_every: float | None) -> None:
        """Each process shows its own signs, since a pool's child can be killed by itself."""
        if self.settings.quick_takeover:
            signs = self._signs[worker] = Signs(worker, self._sign(worker.process))
            signs.start()
            if sweep_every:
                worker.repeat("lookout", Lookout(worker, signs).look, LOOK_SECONDS)
        worker.start(sweep_every=sweep_every)

    def _drain(self, worker: Worker) -> None:
        worker.stop(grace=max(self.settings.grace - HAND_BACK_SECONDS, 0))
        if not worker.claims() and (signs := self._signs.get(worker)):
            signs.close()  # else its file stays, to show that the steps have no holder

    def _stop(self) -> None:
        logger.info("worker %s is stopping", self._identity.id)
        self._drain(self.worker)

    def _stop_with_parent(self, worker: Worker) -> None:
        while not self._flags[_STOPPING] and os.getppid() == self._pid:
            worker.stopped.wait(_POLL_SECONDS)
        self._drain(worker)

    def _leave(self, exit_code: int) -> None:
        if not self._flags[_EXIT_CODE]:  # a second signal would make Celery's shutdown a cold one
            self._flags[_EXIT_CODE] = exit_code
            os.kill(self._pid, signal.SIGTERM)
