"""The work for each call, counted in lines of the scheduler and the watch that are run."""

import asyncio
import sys

import pytest

from orchestrator.core import task_watch
from orchestrator.engine.step import scheduler
from tests.engine.step.harness import Trial
from tests.engine.step.programs import Program
from tests.engine.step.scene import ticket

FILES = (scheduler.__file__, task_watch.__file__)


async def sequential(ctx, size):
    for _ in range(size):
        await ctx.call(ticket)


async def gathered(ctx, size):
    await asyncio.gather(*(ctx.call(ticket) for _ in range(size)))


async def under_a_semaphore(ctx, size, between=lambda: asyncio.sleep(0)):
    semaphore = asyncio.Semaphore(10)

    async def one():
        async with semaphore:
            await between()
            await ctx.call(ticket)

    await asyncio.gather(*(one() for _ in range(size)))


async def with_plain_io(ctx, size):
    """Unlike a sleep, I/O sets no timer, so the watch has to look at the tasks."""

    def read():
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        loop.later(0.01, future.set_result, None)
        return future

    await under_a_semaphore(ctx, size, read)


def lines_per_call(shape, size):
    """Those of the first execution, and those of its replay."""
    lines = []

    def count(frame, event, arg):
        lines[-1] += event == "line"
        return count

    async def function(ctx, take):
        await shape(ctx, size)
        if ctx.attempt == 1:
            raise RuntimeError("a passing fault")

    def enter(frame, event, arg):
        if frame.f_code is scheduler.Scheduler.__init__.__code__:
            lines.append(0)
        return count if lines and frame.f_code.co_filename in FILES else None

    tracer = sys.gettrace()
    sys.settrace(enter)
    try:
        trial = Trial(Program(function), seed=0, crashes=0).play()
    finally:
        sys.settrace(tracer)
    assert (trial.ending, len(trial.rows)) == ("returned", size)
    return [total / size for total in lines]


@pytest.mark.parametrize("shape", [sequential, gathered, under_a_semaphore, with_plain_io])
def test_the_work_for_a_call_does_not_grow_with_the_journal(shape, request):
    # Work that grows shows at either size, and tracing the larger takes seconds.
    size = 10_000 if request.config.getoption("--seeds") else 1_000
    small, large = lines_per_call(shape, 200), lines_per_call(shape, size)

    live, replay = (more / fewer for more, fewer in zip(large, small, strict=True))
    assert max(live, replay) <= 1.2, f"{small} lines a call have become {large}"
