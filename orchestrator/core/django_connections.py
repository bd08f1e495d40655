"""Care of Django's database connections on our threads, as Django itself gives around a request.

Django keeps a connection for each thread, and never replaces one that the server has dropped. Our
threads outlive steps. Nothing here imports Django, or does anything in a program without it.
"""

import contextlib
import sys
from collections.abc import Awaitable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def close_all() -> None:
    """Close this thread's connections, so that its next job inherits no session or transaction."""
    for connection in _open_connections():
        _close(connection)


def close_broken() -> None:
    """Close those of this thread's connections that no longer answer. Django then opens new ones.

    One that is inside a transaction stays, since the code that began it must see it fail.
    """
    for connection in _open_connections():
        if connection.autocommit and not connection.in_atomic_block and not connection.is_usable():
            _close(connection)


async def with_own_connections(awaitable: Awaitable[T]) -> T:
    """Await a user's coroutine, with a thread of its own for its queries.

    Otherwise Django runs those of every coroutine in the process on one lasting connection.
    """
    if not _is_in_use():
        return await awaitable
    from asgiref.sync import ThreadSensitiveContext, sync_to_async

    async with ThreadSensitiveContext() as context:
        if context.token is None:  # it shares the thread of the coroutine that called it
            await sync_to_async(close_broken)()
            return await awaitable
        try:
            return await awaitable
        finally:
            await sync_to_async(close_all)()


def _is_in_use() -> bool:
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    has_connections = hasattr(sys.modules.get("django.db"), "connections")
    return has_connections and settings is not None and bool(settings.configured)


def _open_connections() -> Iterator[Any]:
    if _is_in_use():
        for connection in sys.modules["django.db"].connections.all(initialized_only=True):
            if connection.connection is not None:
                yield connection


def _close(connection: Any) -> None:
    # Django forgets the connection even if closing it fails.
    with contextlib.suppress(sys.modules["django.db"].Error):
        connection.close()
