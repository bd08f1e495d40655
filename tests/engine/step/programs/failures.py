"""Programs that fail and are retried, or that run out of time."""

import asyncio
import contextlib

from tests.engine.step.programs.parts import DAY, errand, program
from tests.engine.step.scene import decline, flaky, record, slow, ticket


@program(calls=20)
async def task_group_that_fails(ctx, take):
    async def stumble():
        await errand(ctx, take, "before", "before")
        await ctx.call(record, "flaky", take.saw("flaky", await ctx.call(flaky, "step")))

    async with asyncio.TaskGroup() as group:
        group.create_task(stumble())
        group.create_task(ctx.sleep(DAY))
        for index in range(3):
            group.create_task(errand(ctx, take, f"branch{index}", rounds=2))


@program(calls=20)
async def gather_that_fails_twice(ctx, take):
    async def branch(key):
        await errand(ctx, take, key)
        await ctx.call(flaky, key)
        await errand(ctx, take, f"{key} again")

    await asyncio.gather(branch("a"), branch("b"), errand(ctx, take, "c", rounds=4))


@program(calls=16)
async def clean_up_after_a_failure(ctx, take):
    other = asyncio.create_task(errand(ctx, take, "other", rounds=4))
    try:
        await errand(ctx, take, "main")
        await ctx.call(flaky, "step")
    except Exception:
        await take.dawdle()
        await ctx.call(ticket, "apologise")
        raise
    await errand(ctx, take, "rest")
    await other


@program(calls=16)
async def fall_back_and_fail(ctx, take):
    async def pay():
        try:
            return await ctx.call(decline, "card")
        except Exception:
            return await errand(ctx, take, "bank")

    take.saw("main", await asyncio.gather(pay(), errand(ctx, take, "other", rounds=2)))
    if ctx.attempt < 3:
        raise RuntimeError("a passing fault")


@program(is_erratic=True)
async def timeout(ctx, take):
    async def branch(key):
        try:
            async with asyncio.timeout(0.3 * take.scene.second):
                await take.dawdle()
                value = await ctx.call(ticket, key)
        except TimeoutError:
            value = await ctx.call(ticket, f"{key} instead")
        await ctx.call(record, key, value)

    await asyncio.gather(*map(branch, "abcd"))


@program()
async def timeout_that_is_not_reached(ctx, take):
    async with asyncio.timeout(DAY):
        await asyncio.gather(*(errand(ctx, take, f"branch{i}", rounds=2) for i in range(3)))


@program(calls=8)
async def timeout_of_a_slow_call(ctx, take):
    value, morning = "too late", ctx.sleep(DAY)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0.5 * take.scene.second):
            value = await ctx.call(slow, "quote")
    take.saw("outcome", value)
    await morning
    await ctx.call(record, "outcome", value)
    await errand(ctx, take, "main")
