"""Programs that are put aside, and woken by a timer or a signal."""

import asyncio
import contextlib

from tests.engine.step.programs.parts import DAY, errand, first_of, program
from tests.engine.step.scene import record, ticket


@program(calls=18)
async def condition(ctx, take):
    changed, stock = asyncio.Condition(), []

    async def consume(index):
        async with changed:
            await changed.wait_for(lambda: len(stock) > index)
        await ctx.call(record, f"stock{index}", stock[index])
        await errand(ctx, take, f"consumer{index}")

    async def produce():
        for _ in range(3):
            value = take.saw("producer", await ctx.call(ticket))
            await ctx.sleep(DAY)
            async with changed:
                stock.append(value)
                changed.notify_all()

    await asyncio.gather(produce(), *map(consume, range(3)))


@program()
async def shielded(ctx, take):
    async def guard(inner):
        await asyncio.shield(inner)

    inner = asyncio.create_task(errand(ctx, take, "inner", rounds=3))
    outer = asyncio.create_task(guard(inner))
    await errand(ctx, take, "main")
    outer.cancel()
    await asyncio.shield(ctx.sleep(DAY))
    await ctx.call(record, "end", await asyncio.shield(inner))


@program()
async def thread_that_waits(ctx, take):
    def work():
        ctx.sleep(DAY)
        return take.saw("thread", ctx.call(ticket))

    await asyncio.gather(asyncio.to_thread(work), errand(ctx, take, "main", rounds=3))


@program(calls=18)
async def sleeping_branches(ctx, take):
    async def branch(key, days):
        await errand(ctx, take, key)
        with contextlib.suppress(Exception):
            await ctx.sleep(days * DAY)
        await errand(ctx, take, f"{key} later")

    await asyncio.gather(branch("a", 1), branch("b", 1), branch("c", 3), return_exceptions=True)


@program(calls=18)
async def sleeps_under_a_semaphore(ctx, take):
    semaphore = asyncio.Semaphore(2)

    async def one(key):
        async with semaphore:
            try:
                await ctx.sleep(DAY)
            finally:
                await errand(ctx, take, key)

    await asyncio.gather(*map(one, "abcde"))


@program(signals=3)
async def signals_or_a_deadline(ctx, take):
    other = asyncio.create_task(errand(ctx, take, "other", rounds=3))
    for index in range(3):
        data = await first_of(ctx.receive("go"), ctx.sleep(30 * DAY))
        await take.dawdle()
        await ctx.call(record, f"signal{index}", str(take.saw("main", data)))
    await other


@program(calls=10, signals=3)
async def receiving_branches(ctx, take):
    async def branch(key):
        await take.dawdle()
        await ctx.call(record, key, str(take.saw(key, await ctx.receive("go"))))
        await errand(ctx, take, f"{key} later")

    await asyncio.gather(*map(branch, "abc"))


@program(calls=6)
async def work_beside_a_signal_that_never_comes(ctx, take):
    await first_of(ctx.receive("stop"), asyncio.create_task(errand(ctx, take, "work", rounds=3)))
