"""`deps` functions, and functions that use them, which any process can import."""

import asyncio
import contextlib
import os
import threading

from tests.support.functions import Trace


class Pool:
    """Like a real one, it has no JSON form."""

    def __init__(self):
        self.pid, self.lock = os.getpid(), threading.Lock()


def returned(ctx):
    Trace.of(ctx).note("open")
    return Pool()


async def awaited(ctx):
    return returned(ctx)


def yielded(ctx):
    yield returned(ctx)
    Trace.of(ctx).note("close")


async def yielded_async(ctx):
    task = asyncio.current_task()
    yield returned(ctx)
    Trace.of(ctx).note("close" if asyncio.current_task() is task else "close in another task")


managed = contextlib.contextmanager(yielded)


def look(ctx, n: int = 0) -> bool:
    Trace.of(ctx).step("use", ctx)
    return isinstance(ctx.deps, Pool) and ctx.deps.pid == os.getpid()


def look_twice(ctx):
    return str([ctx.call(look, 1), ctx.call(look, 2)])


async def look_at_once(ctx):
    return str(await asyncio.gather(ctx.call(look, 1), ctx.call(look, 2)))
