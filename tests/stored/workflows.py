"""The code of the stored workflows. It must keep its names and its calls."""

import asyncio
from decimal import Decimal

from pydantic import BaseModel

from orchestrator import workflow

called = []


class Order(BaseModel):
    item: str
    price: Decimal


def note(what: str, ctx) -> str:
    called.append((ctx.run_id, what))
    return what


@workflow
def remind(ctx):
    first = ctx.call(note, "invoice")
    ctx.sleep("3d")
    return [first, ctx.call(note, "reminder")]


@workflow
def ship(ctx):
    """It is stored with `paid` taken, `address` in its inbox, and `packed` still to come."""
    paid = ctx.call(note, f"paid {ctx.receive('paid')}")
    packed = ctx.receive("packed")
    return [paid, packed, ctx.call(note, f"sent to {ctx.receive('address')}")]


@workflow
async def race(ctx):
    async def quote():
        offer, own = ctx.receive("offer"), ctx.call(note, "own price")
        [winner], _ = await asyncio.wait([offer, own], return_when=asyncio.FIRST_COMPLETED)
        offer.cancel()
        return winner.result()

    price, go = await asyncio.gather(quote(), ctx.receive("go"))
    return [price, go, await ctx.call(note, f"late offer of {await ctx.receive('offer')}")]


@workflow
async def order(ctx):
    await ctx.call(note, "catalogue")
    wanted = await ctx.ask("user", "What shall I order?", output_type=Order)
    return await ctx.call(note, f"two of {wanted.item} for {wanted.price * 2}")
