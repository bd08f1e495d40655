"""The connections and the embedded worker that a process's clients of one database share."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

from orchestrator.client.embedded import Attendance, EmbeddedWorker, Stay
from orchestrator.client.hub import Hub
from orchestrator.code import program
from orchestrator.core.errors import StorageError
from orchestrator.core.settings import Settings
from orchestrator.engine.run.dispatch import Dispatcher, RecordOnly
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.step.services import Services
from orchestrator.store import notices, runs, schema
from orchestrator.store.database import Database
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

T = TypeVar("T")


class Backend:
    """A backend connects on first use, so that bad input is refused before any file is made."""

    expects_workers = True

    def __init__(self, settings: Settings, database: Database | None = None) -> None:
        self.settings = settings
        self.database = database or open_database(settings)
        self.local_functions = program.local_functions(str(self.database))
        self.services = Services(outage=settings.outage)
        self.clients: weakref.WeakSet[object] = weakref.WeakSet()
        self._engine: Engine | None = None
        self._embedded: EmbeddedWorker | None = None
        self._hub = Hub(self.database)
        self._pid, self._lock = os.getpid(), threading.RLock()

    @property
    def has_database(self) -> bool:
        """Whether the database can be read without creating a SQLite file."""
        return self.database.file is None or self.database.file.exists()

    @property
    def engine(self) -> Engine:
        return self._engine_once(lambda: schema.prepare(self.database))

    @property
    def hub(self) -> Hub:
        self._notice_fork()
        return self._hub

    def join(self, connection: object) -> Transaction:
        """Wrap a caller's connection. After this, `engine` opens no transaction to prepare."""
        if not self.database.file:
            self._engine_once(lambda: schema.prepare(self.database))
        tx = self.database.join(connection)

        def prepare() -> None:
            if tx.connection.in_transaction():  # it may hold SQLite's one lock
                schema.check(self.database, schema.version_in(tx))
            else:
                schema.prepare(self.database)

        self._engine_once(prepare)
        return tx

    def _engine_once(self, prepare: Callable[[], None]) -> Engine:
        self._notice_fork()
        with self._lock:
            if self._engine is None:
                prepare()
                self._engine = Engine(self.database, self._dispatcher())
            return self._engine

    def _notice_fork(self) -> None:
        """Start afresh in a forked child, which has none of its parent's threads or sockets."""
        if self._pid != os.getpid():
            self._engine = self._embedded = None
            self._hub = Hub(self.database)
            self._lock = threading.RLock()
            self._pid = os.getpid()

    def query(self, look: Callable[[Transaction], T]) -> T:
        """Call `look` in a read transaction."""
        return self.engine.database.read(look)

    def read(self, run_id: str, look: Callable[[Transaction, RunRow], T]) -> T:
        """Call `look` in a read transaction, with the run's row. Raises RunNotFound."""
        return self.query(lambda tx: look(tx, self._find(tx, run_id)))

    def row(self, run_id: str) -> RunRow:
        """Read a run's row in one round trip. Raises RunNotFound."""
        row = self.engine.database.quick_read(lambda tx: runs.find(tx, run_id))
        # A child and its orders must be read from one snapshot.
        return row if row and not row.parent_id else self.read(run_id, lambda tx, found: found)

    def _find(self, tx: Transaction, run_id: str) -> RunRow:
        if (row := runs.find(tx, run_id)) is None:
            raise self.engine.not_found(run_id)
        notices.as_ordered(tx, [row])
        return row

    def execute(self, run_id: str, wanted: Attendance) -> Stay:
        """Execute a run in this process."""
        while not (stay := self.worker().execute(run_id, wanted)):
            pass
        return stay

    def worker(self) -> EmbeddedWorker:
        self._notice_fork()
        with self._lock:
            if self._embedded is None or self._embedded.is_closed:
                lease = self.settings.lease
                self._embedded = EmbeddedWorker(self.engine, lease, self.services, self._forget)
            return self._embedded

    def _forget(self, closed: EmbeddedWorker) -> None:
        """A worker holds this method, and so keeps the backend for the next `team.run()`."""
        with self._lock:
            if self._embedded is closed:
                self._embedded = None

    def is_outdated(self) -> bool:
        """Whether its tables have gone between two runs, as when a test deletes its database."""
        if (worker := self._embedded) and worker.is_idle:
            try:
                self.database.read(lambda tx: None, patience=0)
            except StorageError:
                return True
        return False

    def leave(self, owner: object, run_id: str | None = None) -> None:
        """Stop executing one run, or all of them, on behalf of the client `owner`."""
        self._notice_fork()
        if worker := self._embedded:
            worker.leave(owner, run_id)

    def close_for(self, client: object) -> None:
        self.leave(client)
        self.clients.discard(client)
        if not self.clients:
            if worker := self._embedded:
                worker.close_if_idle()
            self.database.finish_wiping()
            self.database.close()

    def _dispatcher(self) -> Dispatcher:
        if self.settings.broker_url is None:
            return RecordOnly(self._hub)
        from orchestrator.engine.transport import broker

        app = broker.celery_app(self.settings.broker_url, self.settings.host_options)
        dispatcher = broker.CeleryDispatcher(app)
        self._hub.redis, self.database.on_removal = dispatcher.news, dispatcher.news.erase
        return dispatcher


def open_database(settings: Settings) -> Database:
    return Database(settings.database_url, idle_timeout=settings.lease / 2)


_backends: weakref.WeakValueDictionary[tuple[int, str, Settings], Backend]
_backends = weakref.WeakValueDictionary()


def shared_like(fresh: Backend) -> Backend:
    """Return the shared backend, so that a hundred threads that call `team.run()` use one pool."""
    key = os.getpid(), str(fresh.database), fresh.settings
    if (shared := _backends.setdefault(key, fresh)).is_outdated():
        shared = _backends[key] = fresh
    return shared
