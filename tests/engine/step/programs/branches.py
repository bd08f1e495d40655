"""Programs that make calls at the same time, in tasks and threads."""

import asyncio

from tests.engine.step.programs.parts import errand, first_of, program
from tests.engine.step.scene import record, ticket


@program()
async def in_sequence(ctx, take):
    await errand(ctx, take, "main", rounds=6)


@program(calls=24)
async def identical_branches(ctx, take):
    await asyncio.gather(*(errand(ctx, take, f"branch{i}", rounds=3) for i in range(4)))


@program()
async def identical_calls_of_one_task(ctx, take):
    for index in range(2):
        calls = [ctx.call(ticket) for _ in range(4)]
        while calls:
            value = take.saw("main", await calls.pop())
            await take.dawdle()
            await ctx.call(record, f"{index}.{len(calls)}", value)


@program(calls=18)
async def nested_tasks(ctx, take):
    async def branch(index):
        for _ in range(index * 2):
            await ctx.call(ticket, f"prepare{index}")
        await asyncio.gather(*(errand(ctx, take, f"leaf{index}{i}") for i in range(2)))

    await asyncio.gather(*map(branch, range(3)))


@program()
async def as_completed(ctx, take):
    calls = [ctx.call(ticket, f"quote{i}") for i in range(6)]
    for place, next_one in enumerate(asyncio.as_completed(calls)):
        value = take.saw("order", await next_one)
        await take.dawdle()
        await ctx.call(record, f"place{place}", value)


@program()
async def late_starters(ctx, take):
    async def quote(label):
        await take.dawdle()
        return await ctx.call(ticket, label)

    tasks = [asyncio.create_task(quote(label)) for label in "abcde"]
    for place, next_one in enumerate(asyncio.as_completed(tasks)):
        await ctx.call(record, f"place{place}", take.saw("order", await next_one))


@program(calls=15, is_ambiguous=True)
async def tasks_as_completed(ctx, take):
    tasks = [asyncio.create_task(errand(ctx, take, f"task{i}", rounds=2)) for i in range(3)]
    for place, next_one in enumerate(asyncio.as_completed(tasks)):
        await ctx.call(record, f"place{place}", take.saw("order", await next_one))


@program()
async def first_completed(ctx, take):
    for index in range(3):
        winner = await first_of(*(ctx.call(ticket, supplier) for supplier in "abc"))
        await take.dawdle()
        await ctx.call(record, f"race{index}", take.saw("winners", winner))


@program(calls=30)
async def races_side_by_side(ctx, take):
    async def branch(name):
        for index in range(3):
            await take.dawdle()
            winner = await first_of(ctx.call(ticket, f"{name}{index}"), ctx.call(ticket, name))
            await ctx.call(record, f"{name}{index}", take.saw(name, winner))

    await asyncio.gather(*map(branch, "abc"))


@program(calls=30)
async def identical_races(ctx, take):
    async def branch(name):
        for index in range(3):
            await take.dawdle()
            winner = await first_of(ctx.call(ticket, "near"), ctx.call(ticket, "far"))
            await ctx.call(record, f"{name}{index}", take.saw(name, winner))

    await asyncio.gather(*map(branch, "abc"))


@program()
async def losers_left_running(ctx, take):
    pending = [ctx.call(ticket, f"quote{i}") for i in range(6)]
    for place in range(4):
        await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        winner = next(call for call in pending if call.done())
        pending.remove(winner)
        ctx.call(record, f"place{place}", take.saw("order", winner.result()))
    await errand(ctx, take, "main")


@program(calls=16)
async def cancelled_at_once(ctx, take):
    async def hesitate():
        for index in range(3):
            ctx.call(ticket, "draft").cancel()
            await errand(ctx, take, f"main{index}", "draft")

    await asyncio.gather(hesitate(), errand(ctx, take, "other", rounds=3))


@program(calls=16, is_ambiguous=True)
async def cancelled_task(ctx, take):
    async def poll():
        try:
            while True:
                await errand(ctx, take, "poller", "poll", rounds=100)
        finally:
            await ctx.call(ticket, "hang up")

    poller = asyncio.create_task(poll())
    await errand(ctx, take, "main", rounds=2)
    poller.cancel()
    await asyncio.wait([poller])
    await errand(ctx, take, "end")


async def limited(ctx, take, items, width, *, is_labelled=True, dawdles_outside=False):
    semaphore = asyncio.Semaphore(width)

    async def one(key):
        if dawdles_outside:
            await take.dawdle()
        async with semaphore:
            await errand(ctx, take, key, key if is_labelled else "")

    await asyncio.gather(*(one(f"item{i}") for i in range(items)))


@program(calls=400)
async def semaphore_of_200(ctx, take):
    await limited(ctx, take, 200, 10)


@program(calls=24)
async def semaphore_of_identical_calls(ctx, take):
    await limited(ctx, take, 12, 3, is_labelled=False)


@program(calls=20)
async def sleeps_before_a_semaphore(ctx, take):
    await limited(ctx, take, 10, 2, dawdles_outside=True)


@program()
async def counter_under_a_lock(ctx, take):
    lock, places = asyncio.Lock(), iter(range(4))

    async def one(key):
        await ctx.call(ticket, key)
        async with lock:
            await take.dawdle()
            await ctx.call(record, f"place{next(places)}", take.saw("order", key))

    await asyncio.gather(*(one(f"item{i}") for i in range(4)))


async def served(ctx, take, *, is_labelled):
    queue = asyncio.Queue(2)

    async def worker():
        while True:
            key = await queue.get()
            await errand(ctx, take, key, key if is_labelled else "")
            queue.task_done()

    workers = [asyncio.create_task(worker()) for _ in range(3)]
    for index in range(9):
        await queue.put(f"item{index}")
    await queue.join()
    for each in workers:
        each.cancel()
    await errand(ctx, take, "end", "end")


@program(calls=20)
async def queue_workers(ctx, take):
    await served(ctx, take, is_labelled=True)


@program(calls=20, is_ambiguous=True)
async def queue_workers_of_identical_calls(ctx, take):
    await served(ctx, take, is_labelled=False)


async def in_threads(ctx, take, labels):
    def work(key, label):
        for index in range(2):
            ctx.call(record, f"{key}.{index}", take.saw(key, ctx.call(ticket, label)))

    threads = [asyncio.to_thread(work, f"thread{i}", label) for i, label in enumerate(labels)]
    await asyncio.gather(*threads, errand(ctx, take, "main", "main", rounds=2))


@program(calls=16)
async def thread_pool(ctx, take):
    await in_threads(ctx, take, "abc")


@program(calls=16, is_erratic=True)
async def thread_pool_of_identical_calls(ctx, take):
    await in_threads(ctx, take, "aaa")
