"""A run's feed as server-sent events."""

import contextlib
from collections.abc import AsyncIterator

from orchestrator.client.backend import Backend
from orchestrator.client.feed import Feed
from orchestrator.core import jsontext
from orchestrator.core.errors import RunNotFound
from orchestrator.core.events import Event
from orchestrator.core.result import ENDED, STATUSES


async def events(
    backend: Backend, run_id: str, after: int, follow: bool
) -> AsyncIterator[dict[str, str]]:
    """Follow a run until it ends, or else give what is stored. This never executes it."""
    until = ENDED if follow else STATUSES
    feed = Feed(backend, run_id, after=after, with_text=follow, until=until)
    with contextlib.suppress(RunNotFound):  # it was deleted
        async with contextlib.aclosing(feed.follow_async()) as followed:
            async for event in followed:
                yield _message(event)


def _message(event: Event) -> dict[str, str]:
    """Text has no id, so a reader's Last-Event-ID stays that of the last stored event."""
    message = {"event": event.type, "data": jsontext.portable(event.model_dump())}
    return {"id": str(event.id), **message} if event.id else message
