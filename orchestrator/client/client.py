"""`Client`, which submits runs and finds them again."""

import asyncio
import builtins
import contextlib
import logging
from collections.abc import Iterator
from functools import partial
from typing import Any, Self, Unpack

from orchestrator.client import ids, start
from orchestrator.client.backend import Backend, shared_like
from orchestrator.client.conversation import Conversation
from orchestrator.client.filters import Filters, checked_limit, filter_of, page_of
from orchestrator.client.followed_run import refuse_inside_step
from orchestrator.client.run import Run
from orchestrator.client.start import StartOptions
from orchestrator.client.tenants import TenantControls
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import RunNotFound, WaitTimeout
from orchestrator.core.events import Event, Failure
from orchestrator.core.operations import OpenRequest, QueueInfo, RunSummary, WorkerInfo
from orchestrator.core.result import Result, RunError, Status
from orchestrator.core.settings import Settings
from orchestrator.engine.run import retention
from orchestrator.engine.run.admission import RunOptions, checked_id
from orchestrator.engine.run.placement import Span, checked_tenant, span
from orchestrator.queries import overview
from orchestrator.store import registrations

logger = logging.getLogger(__name__)

_IDS_IN_A_WARNING = 20
_AT_ONCE = StartOptions(to_wait=True, executes_at_once=True)


class Client(TenantControls):
    """A client submits runs to a database, and finds the runs that are stored there.

    Its arguments default to `ORCHESTRATOR_DATABASE_URL` and `ORCHESTRATOR_BROKER_URL`. Wherever it
    takes a team, it also takes the name of one that a worker has loaded.
    """

    def __init__(self, *, database_url: str | None = None, broker_url: str | None = None) -> None:
        self._chosen = Backend(Settings.load(database_url, broker_url))
        self._has_joined = False

    @property
    def _backend(self) -> Backend:
        """Sharing one may take a read, which an event loop that makes a client can't wait for."""
        if not self._has_joined:
            self._join(shared_like(self._chosen))
        return self._chosen

    def _join(self, backend: Backend) -> None:
        backend.clients.add(self)
        self._chosen, self._has_joined = backend, True

    def run(
        self, team: Team | str, task: str | None = None, **options: Unpack[RunOptions]
    ) -> Result:
        """Submit and wait. A run that had failed, or paused for a cause, is resumed.

        Raises RunError if it fails, is cancelled or pauses for a cause.
        """
        refuse_inside_step("run()")
        result = self._start(team, task, options, _AT_ONCE).wait()
        _raise_for_failure(result)
        return result

    async def run_async(
        self, team: Team | str, task: str | None = None, **options: Unpack[RunOptions]
    ) -> Result:
        """Like `run`, but leave the event loop free. Cancelling it leaves the run going."""
        refuse_inside_step("run_async()")

        def begin() -> Run:  # on one thread, so that no cancel comes between the two
            run = self._start(team, task, options, _AT_ONCE)
            with contextlib.suppress(WaitTimeout):
                run.wait(0)
            return run

        result = await (await asyncio.to_thread(begin)).wait_async()
        _raise_for_failure(result)
        return result

    def stream(
        self, team: Team | str, task: str | None = None, **options: Unpack[RunOptions]
    ) -> Iterator[Event]:
        """Like `run`, but yield the run's events, from its first, as they happen."""
        refuse_inside_step("stream()")
        return self._streamed(self._start(team, task, options, StartOptions(to_wait=True)))

    def submit(
        self,
        team: Team | str,
        task: str | None = None,
        *,
        connection: Any = None,
        **options: Unpack[RunOptions],
    ) -> Run:
        """Store a run, or find the one with that id, and return at once.

        With a SQLAlchemy `connection` or session, the run exists once its transaction commits.
        """
        return self._start(team, task, options, StartOptions(connection=connection))

    async def submit_async(
        self, team: Team | str, task: str | None = None, **options: Unpack[RunOptions]
    ) -> Run:
        """Like `submit`, but leave the event loop free."""
        return await asyncio.to_thread(self._start, team, task, options, StartOptions())

    def get(self, run_id: str, *, by_prefix: bool = False) -> Run:
        """Return the run with this id, or raise RunNotFound.

        `by_prefix` also takes the first six or more characters of an id that was generated.
        """
        run_id = checked_id("the run id", run_id)
        try:
            self._backend.row(run_id)
        except RunNotFound:
            whole = by_prefix and self._backend.query(partial(ids.completed_id, prefix=run_id))
            if not whole:
                raise
            run_id = whole
        return Run(self._backend, self, run_id)

    def conversation(self, id: str, *, tenant: str | None = None) -> Conversation:
        """Return the conversation with this id. Each tenant has ids of its own."""
        owner = None if tenant is None else checked_tenant(tenant)
        return Conversation(self._backend, self, checked_id("the conversation", id), owner)

    def list(
        self, *, limit: int | None = None, after: str | None = None, **filters: Unpack[Filters]
    ) -> builtins.list[Run]:
        """Return every run that matches, newest first.

        For pages, give a `limit`, and then the id of the last run so far as `after`.
        """
        rows = self._backend.query(page_of(self._backend, limit, after, filters))
        return [Run(self._backend, self, row.id) for row in rows]

    def summaries(
        self, *, limit: int | None = None, after: str | None = None, **filters: Unpack[Filters]
    ) -> builtins.list[RunSummary]:
        """Return the same runs as `list`, with each run's status and usage, in one read."""
        page = page_of(self._backend, limit, after, filters)
        return self._backend.query(lambda tx: overview.summaries(tx, page(tx)))

    def requests(
        self, *, limit: int | None = None, tenant: str | None = None
    ) -> builtins.list[OpenRequest]:
        """Return the open requests of all runs, or of one tenant's, oldest first."""
        limit, tenant = checked_limit(limit), filter_of({"tenant": tenant}).tenant
        return self._backend.query(partial(overview.requests, limit=limit, tenant=tenant))

    def teams(self) -> dict[str, Team]:
        """Return the teams that workers have registered. Their functions are only names."""
        engine = self._backend.engine
        return self._backend.query(
            lambda tx: {
                row.name: engine.team(tx, row.definition)
                for row in registrations.registered_teams(tx)
            }
        )

    def workers(self) -> builtins.list[WorkerInfo]:
        """Return the live workers."""
        return self._backend.query(overview.workers)

    def queues(self) -> builtins.list[QueueInfo]:
        return self._backend.query(overview.queues)

    def prune(self, older_than: Span, *, failed: bool = False, dry_run: bool = False) -> int:
        """Delete the runs that completed or were cancelled that long ago, and say how many.

        Failed ones can still be resumed, so they go only with `failed`. A run with an unsettled
        `once` call is kept, and a warning is logged that names it.
        """
        statuses: builtins.list[Status] = ["completed", "cancelled"]
        statuses += ["failed"] if failed else []
        database, idle_for = self._backend.engine.database, span("older_than", older_than)
        pruned = retention.prune(database, statuses, idle_for, dry_run=dry_run)
        if kept := pruned.unsettled:
            logger.warning(
                "prune keeps %d run%s with `once` calls that may have taken effect: %s. `show` "
                "lists the calls, and `delete` removes such a run.",
                len(kept),
                "s" * (len(kept) != 1),
                ", ".join(kept[:_IDS_IN_A_WARNING]) + ", ..." * (len(kept) > _IDS_IN_A_WARNING),
            )
        return pruned.deleted

    def close(self) -> None:
        """Hand back any run that is executing here for this client alone, and free connections."""
        if self._has_joined:
            self._backend.close_for(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _start(
        self, team: Team | str, task: str | None, options: RunOptions, how: StartOptions
    ) -> Run:
        return start.start(self._backend, self, team, task, options, how)

    def _streamed(self, run: Run) -> Iterator[Event]:
        try:
            yield from run.stream()
        except GeneratorExit:
            self._backend.leave(self, run.id)
            raise
        _raise_for_failure(run.result())


def _raise_for_failure(result: Result) -> None:
    if failure := failure_of(result):
        raise RunError(explain(result, failure), code=failure.code, result=result)


def failure_of(result: Result) -> Failure | None:
    if result.status == "cancelled":
        return Failure(code="RUN_CANCELLED", message="a cancelled run is final. Use a new id.")
    return result.error


def explain(result: Result, failure: Failure) -> str:
    verb = "has" if result.status == "failed" else "is"
    return f"run {result.run_id!r} {verb} {result.status} ({failure.code}): {failure.message}"
