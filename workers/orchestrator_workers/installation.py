"""The installation of our tasks, queues and sweep in a Celery app: the user's, or our own."""

import atexit
import os
import sys
import threading
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from celery import Celery, Task, signals
from celery.concurrency.prefork import TaskPool as PreforkPool

from orchestrator.client.backend import Backend, shared_like
from orchestrator.client.client import Client
from orchestrator.core.broker_address import HostOptions
from orchestrator.core.errors import OrchestratorError, UsageError
from orchestrator.core.fork_guard import fork_guard
from orchestrator.core.queues import DEFAULT_QUEUE, DEFAULT_RANK
from orchestrator.core.settings import Settings, variable
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.run.placement import queues_in
from orchestrator.engine.step.services import Services
from orchestrator.engine.transport import broker
from orchestrator.engine.transport.broker import (
    COORDINATE_TASK,
    QUEUE,
    STEP_TASK,
    CeleryDispatcher,
    OwnApp,
    celery_queue,
)
from orchestrator.engine.transport.redis_sign import RedisSign
from orchestrator.store import schema
from orchestrator_workers.node import Node
from orchestrator_workers.pending_submits import PendingSubmits
from orchestrator_workers.served_code import Code, load_code
from orchestrator_workers.slot_pool import SlotPool, run_in_task

SUBMIT_TASK = "orchestrator.submit"
_USERS_DEFAULT_QUEUE = "celery"
_NO_TIME_LIMIT = 365 * 86400  # None would mean the app's own


class CeleryWarning(UserWarning):
    """A setting of the user's Celery app is known to do harm to runs."""


def install(
    app: Celery,
    *code: Code,
    queues: Sequence[str] | str = DEFAULT_QUEUE,
    database_url: str | None = None,
    monitor: str | None = None,
) -> Client:
    """Have the app's workers serve runs too, with the threads or the prefork pool.

    `code` is loaded when a worker starts. Returns a client of the same database and broker.
    """
    return _AppClient(Installation(app, code, queues, database_url, monitor).settings)


def own_app() -> Celery:
    """Make our own app from the environment. `ORCHESTRATOR_CODE` lists the code, with commas."""
    if (url := Settings.load().broker_url) is None:
        raise SystemExit("error: set ORCHESTRATOR_BROKER_URL, or use `orchestrator worker`.")
    app = broker.celery_app(url)
    app.conf.worker_concurrency = 32
    install(app, *filter(None, map(str.strip, (variable("CODE") or "").split(","))))
    return app


class _AppClient(Client):
    """A client that reaches the broker as the app does, with the options that are in no URL."""

    def __init__(self, settings: Settings) -> None:
        self._join(shared_like(Backend(settings)))


class _OnOurQueue(Task):  # type: ignore[type-arg]
    """A task that goes to our queue. Celery has deprecated `queue`, and routes are the user's."""

    def apply_async(self, *args: Any, **options: Any) -> Any:
        options["queue"] = options.get("queue") or QUEUE
        return super().apply_async(*args, **options)


class Installation:
    def __init__(
        self,
        app: Celery,
        code: Sequence[Code],
        queues: Sequence[str] | str,
        database_url: str | None = None,
        monitor: str | None = None,
    ) -> None:
        # The public `app.tasks` would finalize the app, before its owner has configured it.
        if STEP_TASK in app._tasks:  # type: ignore[attr-defined]  # noqa: SLF001
            raise UsageError(
                "this Celery app has been installed into already. Give all its code at once."
            )
        self.settings = Settings.load(database_url, *_broker_of(app))
        self._pending_submits: dict[int, PendingSubmits] = {}
        self.node: Node | None = None
        self._app, self._code, self._monitor = app, code, monitor or variable("MONITOR")
        self._queues = queues_in(queues)
        self._add_tasks()
        if isinstance(app, OwnApp):
            app.conf.worker_pool = SlotPool
        for signal, receiver in (
            (signals.celeryd_after_setup, self._set_up),
            (signals.task_received, self._received),
            (signals.worker_ready, lambda **_: self.node and self.node.say_ready()),
            (signals.worker_shutting_down, lambda **_: self.node and self.node.begin_stopping()),
            (signals.worker_shutdown, self._shut_down),
        ):
            signal.connect(receiver, weak=False)

    def _add_tasks(self) -> None:
        # A shared or lazy task would leak into every other Celery app in the process.
        # A user's app acknowledges ours at once, or its broker would deliver a long step again.
        # Our own app never redelivers. It acknowledges late, to fetch only what it has slots for.
        ours: dict[str, Any] = {
            "shared": False,
            "lazy": False,
            "acks_late": isinstance(self._app, OwnApp),
        }

        @self._app.task(name=COORDINATE_TASK, ignore_result=True, **ours)
        def coordinate(
            run_id: str, sent_at: float = 0, queue: str = DEFAULT_QUEUE, rank: int = DEFAULT_RANK
        ) -> None:
            self._handle(Wakeup(run_id, None, sent_at, queue, rank))

        @self._app.task(name=STEP_TASK, ignore_result=True, **ours)
        def step(
            run_id: str,
            number: int,
            sent_at: float = 0,
            queue: str = DEFAULT_QUEUE,
            rank: int = DEFAULT_RANK,
        ) -> None:
            self._handle(Wakeup(run_id, number, sent_at, queue, rank))

        @self._app.task(name=SUBMIT_TASK, bind=True, base=_OnOurQueue, **ours)
        def submit(sent: Any, team: str, task: str | None = None, **options: Any) -> str:
            """By default the run has the message's id, so one that is delivered twice makes one."""
            run_id = options.get("run_id")
            if run_id is None:
                run_id = sent.request.id or uuid.uuid4().hex
            self._submits().submit({**options, "team": team, "task": task, "run_id": run_id})
            return str(run_id)

        # The app's limits are meant for its own tasks. Steps have their own timeouts and rates.
        own_task: Any
        for own_task in (coordinate, step, submit):
            own_task.rate_limit = None
            if not isinstance(self._app, OwnApp):
                own_task.time_limit = own_task.soft_time_limit = _NO_TIME_LIMIT

    def _submits(self) -> PendingSubmits:
        """Return the pending submits of this process, which may be a pool's child."""
        if (pid := os.getpid()) not in self._pending_submits:
            teams = self.node.team_names if self.node else ()
            self._pending_submits[pid] = PendingSubmits(
                self._submitter, self._dispatcher(), self._queues, teams
            )
        return self._pending_submits[pid]

    def _submitter(self) -> Client:
        """Return a client. In a worker it never creates tables, as they would block a restore."""
        client = _AppClient(self.settings)
        if self.node is not None:
            shared_like(Backend(self.settings)).database.schema = schema.HEAD
        return client

    def _handle(self, wakeup: Wakeup) -> None:
        if self.node is not None:
            run_in_task(self.node.act_on(wakeup))

    def _set_up(self, instance: Any, **_: Any) -> None:
        """Start the node, once Celery has chosen its queues and before it forks any child."""
        if instance.app is not self._app:
            return
        known = self._app.amqp.queues
        if chosen := instance.options.get("queues"):
            names = chosen.split(",") if isinstance(chosen, str) else chosen
            self._queues = [
                DEFAULT_QUEUE if name == QUEUE else name.removeprefix(f"{QUEUE}.")
                for name in names
                if name.partition(".")[0] == QUEUE
            ]
        for queue in self._queues:
            known.select_add(celery_queue(queue))
        if not self._queues:
            return
        for harm in _harms(self._app, instance):
            warnings.warn(CeleryWarning(harm), stacklevel=1)
        if issubclass(instance.pool_cls, PreforkPool):
            fork_guard.arm()
        try:
            services = Services(outage=self.settings.outage, send_task=self._send_task)
            self.node = Node(
                self.settings,
                load_code(self._code),
                self._queues,
                instance.concurrency,
                self._dispatcher,
                services,
                lambda process: RedisSign(self._own_app(), process),
            )
            self.node.start(monitor=self._monitor)
        except OrchestratorError as error:  # Celery would log it, and go on without us
            print(f"error: {error}", file=sys.stderr)
            raise SystemExit(2) from None
        threading.Thread(
            target=self._submits().retry_until,
            args=(self.node.worker.stopped,),
            name="orchestrator-submits",
            daemon=True,
        ).start()

    def _dispatcher(self) -> CeleryDispatcher:
        return CeleryDispatcher(self._own_app(), self._queues)

    def _own_app(self) -> OwnApp:
        """An app to send through, whose timeouts keep a frozen broker from blocking a step."""
        return broker.celery_app(self.settings.broker_url or "", self.settings.host_options)

    def _send_task(self, name: str, argument: dict[str, Any]) -> None:
        route: Any = {"queue": _USERS_DEFAULT_QUEUE} if isinstance(self._app, OwnApp) else {}
        self._app.send_task(name, [argument], retry=False, ignore_result=True, **route)

    def _received(self, request: Any, **_: Any) -> None:
        """Note a message's arrival. This runs in the parent process, where the sweep is."""
        if self.node and request.name in (COORDINATE_TASK, STEP_TASK) and len(request.args) >= 4:
            dispatcher = self.node.worker.engine.dispatcher
            assert isinstance(dispatcher, CeleryDispatcher)
            dispatcher.received(Wakeup(request.args[0], None, *request.args[-3:]))

    def _shut_down(self, **_: Any) -> None:
        if self.node is not None:
            self.node.stop()
            if self.node.exit_code:  # Celery sets its own, and only for its own troubles
                atexit.register(os._exit, self.node.exit_code)


def _broker_of(app: Celery) -> tuple[str, HostOptions]:
    if isinstance(app, OwnApp):
        return app.broker_url, HostOptions()
    conf = app.conf
    if not (url := conf.broker_write_url):
        raise UsageError("the Celery app has no broker. Configure it before install(app).")
    return url if isinstance(url, str) else ";".join(url), HostOptions(
        transport=dict(conf.broker_transport_options),
        tls=dict(conf.broker_use_ssl) if isinstance(conf.broker_use_ssl, Mapping) else {},
        user=conf.broker_user,
        password=conf.broker_password,
    )


def _harms(app: Celery, worker: Any) -> Iterator[str]:
    if worker.prefetch_multiplier != 1:
        yield "worker_prefetch_multiplier lets steps wait behind long ones. Set it to 1."
    if "json" not in str(app.conf.accept_content):
        yield "accept_content refuses the JSON of our messages. Add 'json'."
    pool = str(getattr(worker.pool_cls, "__module__", ""))
    if worker.pool_cls is not SlotPool and not pool.endswith(("thread", "prefork", "solo")):
        yield "this pool can stall the heartbeat, so steps are taken over. Use threads or prefork."
    if isinstance(app, OwnApp):
        return
    url = str(app.conf.broker_read_url)
    if url.startswith("rediss://") and "ssl_" not in url and not app.conf.broker_use_ssl:
        yield (
            "the app's own connections accept any certificate, unlike ours. "
            "Add ?ssl_cert_reqs=required to its broker URL."
        )
    options = app.conf.broker_transport_options
    for option in sorted(options.keys() & {"global_keyprefix", "sep", "priority_steps"}):
        yield (
            f"only the client that install() returns knows the transport option {option}, so "
            "another's submit waits for a sweep."
        )
