"""What the fuzzer knows of a program, and the pieces that programs share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from tests.engine.step.scene import record, ticket

DAY = 86_400


@dataclass(frozen=True)
class Program:
    function: Callable
    calls: int = 12
    """About how many calls it makes, by which its crashes are spread."""
    signals: int = 0
    """How many signals named `go` it needs."""
    is_erratic: bool = False
    """Whether it may take another course in a replay, and so may always be paused."""
    is_ambiguous: bool = False
    """Whether plain sleeps decide who makes a call, so that they may get it paused."""

    def is_steady(self, is_plain):
        return not (self.is_erratic or (self.is_ambiguous and is_plain))


PROGRAMS: dict[str, Program] = {}


def program(**traits):
    def register(function):
        PROGRAMS[function.__name__] = Program(function, **traits)
        return function

    return register


async def errand(ctx, take, key, label="", rounds=1):
    """Get tickets, and use each. Without a label, all errands make identical calls."""
    for index in range(rounds):
        await take.dawdle()
        value = take.saw(key, await ctx.call(ticket, label))
        await take.dawdle()
        take.saw(key, await ctx.call(record, f"{key}.{index}", value))
    return value


async def first_of(*calls):
    """The value of the first call to end. The others are cancelled."""
    done, pending = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
    for call in pending:
        call.cancel()
    return next(call for call in calls if call in done).result()
