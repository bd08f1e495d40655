"""Generated workflows. Chance decides their course, but never their result.

A workflow is a list of pieces, each a method here. Every wait is a whole number of the world's
ticks, since a worker would sit out a sleep with a second left, and the world's clock stands still.
"""

import asyncio
import contextlib
from typing import NamedTuple

from orchestrator import Agent, WaitTimeout, Workflow
from tests.simulation.world import TICK

SOON, NEVER = 2 * TICK, 10**6 * TICK


class Signal(NamedTuple):
    name: str
    data: str
    id: str


class WorkflowScript:
    def __init__(self, script):
        self._script, self._random = script, script.random
        self.signals = []
        """Those that the run needs, in the order in which they must be sent."""
        self.winners = {}
        """For each race of each run, every winner that the function has seen."""
        self._plan = []

    def team(self, **options):
        is_async = self._random.random() < 0.7
        plain = [self._call, self._sleep, self._pay, self._ask_agent, self._ask_person]
        pieces = [*plain, self._receive]
        if is_async:
            pieces += [self._chain, self._twins, self._race_of_calls, self._race_with_a_sleep]
            pieces += [self._give_up, self._receive_two, self._receive_between_sleeps]
        else:
            pieces += [self._receive_between_timeouts]
        for stage in range(self._random.randint(2, 3 if is_async else 5)):
            width = self._random.randint(1, 3) if is_async else 1
            chosen = self._random.choices([*pieces, self._flaky], k=width)
            self._plan.append([(piece, f"{stage}.{n}") for n, piece in enumerate(chosen)])
        needs = {self._receive: 1, self._receive_two: 2}
        needs |= {self._receive_between_sleeps: 2, self._receive_between_timeouts: 2}
        self.signals = [
            Signal(label, f"news {label}.{n}", f"id {label}.{n}")
            for stage in self._plan
            for piece, label in stage
            for n in range(needs.get(piece, 0))
        ]
        return Workflow("flow", self._gathering if is_async else self._in_order, **options)

    def _in_order(self, ctx, task: str):
        return [piece(ctx, label) for [(piece, label)] in self._plan]

    async def _gathering(self, ctx, task: str):
        return [
            await asyncio.gather(*(piece(ctx, label) for piece, label in stage))
            for stage in self._plan
        ]

    # These give a value in a plain function, and a future in a coroutine.

    def _call(self, ctx, label):
        return ctx.call(self._script.lookup, label)

    def _sleep(self, ctx, label):
        return ctx.sleep(SOON)

    def _pay(self, ctx, label):
        return ctx.call(self._script.pay, label if label < "2" else f"9{label}")

    def _ask_agent(self, ctx, label):
        return ctx.ask(Agent("oracle", tools=[self._script.lookup], parallel_tools=True), label)

    def _ask_person(self, ctx, label):
        return ctx.ask("user", f"Go on with {label}?", output_type=bool)

    def _receive(self, ctx, label):
        return ctx.receive(label, timeout=NEVER if label < "1" else None)

    def _flaky(self, ctx, label):
        return ctx.call(self._fail_at_first, label)

    def _fail_at_first(self, label, ctx):
        self._script.on_tool(ctx)
        if ctx.attempt == 1:
            raise OSError("not yet")
        return label

    def _receive_between_timeouts(self, ctx, label):
        received = []
        while len(received) < 2:
            with contextlib.suppress(WaitTimeout):
                received.append(ctx.receive(label, timeout=SOON))
        return received

    # These are for coroutines only.

    async def _chain(self, ctx, label):
        found = await self._call(ctx, label)
        await ctx.sleep(SOON)
        return await self._call(ctx, found)

    async def _twins(self, ctx, label):
        return await asyncio.gather(self._chain(ctx, label), self._chain(ctx, label))

    async def _race_of_calls(self, ctx, label):
        winner = await _first(*(ctx.call(self._echo, f"{label} {side}") for side in "ab"))
        self.winners.setdefault((ctx.run_id, label), set()).add(winner)
        return await ctx.call(self._echo, f"{winner} won") == f"{winner} won"

    def _echo(self, text, ctx):
        """Unlike a look-up it isn't counted, since a race's loser may never start."""
        self._script.on_tool(ctx)
        return text

    async def _race_with_a_sleep(self, ctx, label):
        return await _first(self._pay(ctx, label), ctx.sleep(NEVER))

    async def _give_up(self, ctx, label):
        await _first(ctx.receive("unsent"), self._ask_person(ctx, label), ctx.sleep(SOON))
        try:
            return await ctx.receive("unsent", timeout=SOON)
        except WaitTimeout:
            return "gave up"

    async def _receive_two(self, ctx, label):
        return await asyncio.gather(ctx.receive(label), ctx.receive(label))

    async def _receive_between_sleeps(self, ctx, label):
        received = []
        while len(received) < 2:
            received += filter(None, [await _first(ctx.receive(label), ctx.sleep(SOON))])
        return received


async def _first(*futures):
    [winner], losers = await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
    for loser in losers:
        loser.cancel()
    return winner.result()
