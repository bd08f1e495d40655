"""Programs that differ from one execution to the next."""

import asyncio

from tests.engine.step.programs.parts import DAY, errand, program
from tests.engine.step.scene import record, ticket


@program(calls=8)
async def cancelled_only_once(ctx, take):
    call = ctx.call(ticket, "unwanted at first")
    await errand(ctx, take, "main")
    if take.is_first:
        call.cancel()
        await ctx.sleep(DAY)
    else:
        await asyncio.gather(call, ctx.sleep(DAY))


@program(calls=16)
async def tasks_of_a_library(ctx, take):
    async def keep_alive():
        while True:
            await asyncio.sleep(take.scene.second)

    async def run(work):
        return await work()

    # A pool starts its own tasks only when it is cold, which shifts the count of the others.
    own = [keep_alive, asyncio.Event().wait] if take.chance() else []
    pool = [asyncio.create_task(run(work)) for work in own]
    try:
        await asyncio.gather(
            *(run(lambda key=key: errand(ctx, take, key, key, rounds=2)) for key in "abc")
        )
        await ctx.sleep(DAY)
        await errand(ctx, take, "end")
    finally:
        for task in pool:
            task.cancel()


async def renamed(ctx, take, *, is_labelled):
    async def old(key):
        await errand(ctx, take, key, key if is_labelled else "", rounds=3)

    async def new(key):
        await old(key)

    await asyncio.gather(*map(old if take.is_first else new, "abc"))


@program(calls=18)
async def renamed_coroutine(ctx, take):
    await renamed(ctx, take, is_labelled=True)


@program(calls=18, is_erratic=True)
async def renamed_coroutine_of_identical_calls(ctx, take):
    await renamed(ctx, take, is_labelled=False)


@program(calls=8, is_erratic=True)
async def changing_arguments(ctx, take):
    async def stamp():
        await take.dawdle()
        await ctx.call(record, "stamp", str(len(take.scene.takes)))

    await asyncio.gather(stamp(), errand(ctx, take, "other", rounds=3))


@program(calls=6, is_erratic=True)
async def card_or_bank(ctx, take):
    await errand(ctx, take, "order")
    await ctx.call(record, "payment", "card" if take.chance() else "bank")
    await errand(ctx, take, "receipt")


@program(calls=6, is_erratic=True)
async def early_return(ctx, take):
    await errand(ctx, take, "order")
    if not take.is_first and take.chance():
        return
    await errand(ctx, take, "rest", rounds=2)
