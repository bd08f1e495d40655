"""A run's events as server-sent events."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection

from starlette.concurrency import run_in_threadpool

from orchestrator.client.backend import Backend
from orchestrator.client.run import Run
from orchestrator.core import jsontext
from orchestrator.core.errors import RunNotFound, StorageError
from orchestrator.core.events import Event
from orchestrator.queries import run_lists
from orchestrator.store import windows

_POLL_SECONDS = 0.1


def last_events(backend: Backend, run_ids: Collection[str]) -> dict[str, int]:
    """Return the id of each run's last event. In an outage, it raises StorageError at once."""
    return backend.engine.database.read(lambda tx: windows.positions(tx, run_ids), patience=0)


def next_events(backend: Backend, run: Run, after: int) -> tuple[list[Event], bool]:
    return backend.read(run.id, lambda tx, row: run_lists.next_events(tx, row, after))


class Watcher:
    """One query looks for news on behalf of all streams, so an idle one costs next to nothing."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._waiting: dict[asyncio.Event, tuple[str, int]] = {}
        self._looking: asyncio.Task[None] | None = None

    async def news(self, run_id: str, seen: int) -> None:
        """Return once the run has a later event, or is gone."""
        woken = asyncio.Event()
        self._waiting[woken] = (run_id, seen)
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._look())
        try:
            await woken.wait()
        finally:
            del self._waiting[woken]

    async def _look(self) -> None:
        while waiting := dict(self._waiting):
            run_ids = {run_id for run_id, _ in waiting.values()}
            with contextlib.suppress(StorageError):  # streams outlast an outage
                last = await run_in_threadpool(last_events, self.backend, run_ids)
                for woken, (run_id, seen) in waiting.items():
                    if run_id not in last or last[run_id] > seen:
                        woken.set()
            await asyncio.sleep(_POLL_SECONDS)


async def events(
    watcher: Watcher, run: Run, after: int, follow: bool
) -> AsyncIterator[dict[str, str]]:
    with contextlib.suppress(RunNotFound):  # it was deleted
        while True:
            found, has_ended = await run_in_threadpool(next_events, watcher.backend, run, after)
            for event in found:
                data = jsontext.portable(event.model_dump())
                yield {"id": str(event.id), "event": event.type, "data": data}
            if found:
                after = found[-1].id
            elif has_ended or not follow:
                return
            else:
                await watcher.news(run.id, after)
