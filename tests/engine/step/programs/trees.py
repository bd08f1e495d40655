"""Programs whose shape is drawn from the seed."""

import asyncio
import contextlib
import random

from tests.engine.step.programs.parts import DAY, first_of, program
from tests.engine.step.scene import decline, flaky, record, ticket


class Tree:
    """Calls that are nested in sequences, gathers, groups, races and semaphores.

    A node's kind follows from the seed and its path, so it is the same in every execution.
    """

    def __init__(self, ctx, take, *more_leaves):
        self.ctx, self.take, self.semaphore = ctx, take, asyncio.Semaphore(2)
        self.leaves = [self.errand] * 4 + [self.limited, self.sleep, self.declined, self.withdrawn]
        self.leaves += [getattr(self, name) for name in more_leaves]
        self.forks = [self.sequence, self.sequence, self.gather, self.group, self.race]

    def dice(self, *about):
        return random.Random(repr((self.take.scene.seed, *about)))

    async def node(self, path):
        is_leaf = self.dice(path, "leaf").random() < (len(path) - 1) / 3
        await self.dice(path).choice(self.leaves if is_leaf else self.forks)(path)
        return path

    def children(self, path):
        return [f"{path}{index}" for index in range(self.dice(path, "width").randint(2, 3))]

    async def sequence(self, path):
        for child in self.children(path):
            await self.node(child)

    async def gather(self, path):
        await asyncio.gather(*map(self.node, self.children(path)))

    async def group(self, path):
        async with asyncio.TaskGroup() as group:
            for child in self.children(path):
                group.create_task(self.node(child))

    async def race(self, path):
        tasks = [asyncio.create_task(self.node(child)) for child in self.children(path)]
        try:
            await self.ctx.call(ticket, f"{await first_of(*tasks)} won")
        finally:
            for task in tasks:
                task.cancel()

    async def errand(self, path):
        await self.take.dawdle()
        value = await self.ctx.call(ticket, self.dice(path, "label").choice(["", "", path]))
        await self.ctx.call(record, path, self.take.saw(path, value))

    async def limited(self, path):
        async with self.semaphore:
            await self.errand(path)

    async def sleep(self, path):
        await self.ctx.sleep(DAY)

    async def declined(self, path):
        with contextlib.suppress(Exception):
            await self.ctx.call(decline, "card")

    async def withdrawn(self, path):
        await first_of(self.ctx.call(ticket, ""), self.ctx.sleep(DAY))

    async def stumble(self, path):
        await self.ctx.call(flaky, self.dice(path, "label").choice("ab"))


@program(calls=25, is_ambiguous=True)
async def random_tree(ctx, take):
    await Tree(ctx, take).node("r")
    if ctx.attempt == 1:
        raise RuntimeError("a passing fault")


@program(calls=25, is_ambiguous=True)
async def random_tree_that_stumbles(ctx, take):
    await Tree(ctx, take, "stumble", "stumble").node("r")
