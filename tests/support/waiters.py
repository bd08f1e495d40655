"""Workflows that sleep, or wait for people and signals, for any process to import."""

import asyncio
import contextlib
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal

from orchestrator import Agent, Crew, GroupChat, WaitTimeout, workflow
from tests.support.waiting import until
from tests.support.workflows import Order, ship

TYPES = {
    "bool": bool,
    "int": int,
    "str": str,
    "maybe": str | None,
    "date": date,
    "decimal": Decimal,
    "way": Literal["air", "sea"],
    "list": list[int],
    "order": Order,
    "untyped": None,
}


@workflow
def question(ctx, kind: str) -> str:
    return repr(ctx.ask("user", "Well?", output_type=TYPES[kind]))


@workflow
async def two_questions(ctx) -> list:
    asks = (ctx.ask("user", f"A {kind}?", output_type=TYPES[kind]) for kind in ("bool", "int"))
    return await asyncio.gather(*asks)


@workflow
def payment(ctx, times: int = 1, timeout: str | None = None) -> list:
    try:
        return [ctx.receive("paid", timeout=timeout) for _ in range(times)]
    except WaitTimeout:
        return ["late"]


@workflow
def nap(ctx, length: str = "3d") -> str:
    ctx.sleep(length)
    return "rested"


def echo(text: str) -> str:
    return text


def wrap(ctx, text: str) -> str:
    return f"[{ctx.call(echo, text)}]"


def jam() -> None:
    raise ValueError("the printer is jammed")


def work_until(ctx, file: str) -> str:
    until(lambda: Path(file).exists() or ctx.cancelled)
    return "worked"


@workflow(model="echo")
async def tour(ctx, text: str, file: str) -> str:
    """Make a call of each kind, and leave one in each state."""
    await ctx.call(wrap, text)
    with contextlib.suppress(Exception):
        await ctx.call(jam)
    await ctx.ask(Agent("writer"), "Say hello")
    race = [ctx.sleep("1d"), ctx.ask("user", "How many?", output_type=int)]
    await asyncio.wait(race, return_when=asyncio.FIRST_COMPLETED)
    race[0].cancel()
    await asyncio.gather(
        ctx.call(work_until, file), ctx.call(ship, "tea"), ctx.receive("paid", "7d")
    )
    return "done"


@workflow
def many(ctx, count: int) -> None:
    for number in range(count):
        ctx.call(echo, f"text {number}")
    ctx.receive("end")


def await_payment(ctx):
    ctx.sleep(0.01)
    return f"got {ctx.receive('paid')}"


till = Crew("till", agents=[Agent("clerk", policy=await_payment)])
counter = GroupChat("counter", agents=[Agent("clerk", policy=await_payment)], max_rounds=1)
