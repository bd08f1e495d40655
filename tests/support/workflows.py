"""Workflows that any process can import."""

import asyncio
import enum
from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from orchestrator import Agent, tool, workflow
from tests.support import resources
from tests.support.functions import Trace, act


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Order(BaseModel):
    item: str
    price: Decimal
    due: date | None = None


@workflow
def typed(
    code: str,
    limit: int = Field(5, gt=0),
    rush: bool = False,
    day: date = date(2030, 1, 1),
    fee: Decimal = Decimal("0.10"),
    days: list[date] | None = None,
    notes: dict[int, str] | None = None,
    order: Order | None = None,
    size: Size = Size.SMALL,
    way: Literal["air", "sea"] = "sea",
    loose=1,
):
    """Show what {each} input arrives as.

    Args:
        code: The customer's code.
    """
    return {name: repr(value) for name, value in locals().items()}


@workflow
def two_acts(ctx, trace: str) -> list[str]:
    first = ctx.call(act, "first")
    ctx.state["done"] = ["first"]
    Trace.of(ctx).step("between", ctx)
    return [first, ctx.call(act, "second")]


@workflow(name="quote", deps=resources.yielded_async)
async def make_quote(ctx, trace: str, item: str = "tea") -> Order:
    assert all(await asyncio.gather(ctx.call(resources.look, 1), ctx.call(resources.look, 2)))
    return Order(item=item, price=Decimal("1.50"), due=date(2030, 1, 31))


@tool(approval=True)
def ship(what: str) -> str:
    """Send it off."""
    return f"shipped {what}"


@workflow
def shipping(ctx, what: str = "tea") -> str:
    return ctx.call(ship, what)


@workflow(name="shipping")
def shipping_loudly(ctx, what: str = "tea") -> str:
    return ctx.call(ship, what).upper()


plain = Agent("plain")
particular = Agent("particular", model="openai:own")


@workflow
def asking(ctx) -> list[str]:
    return [ctx.ask(plain, "One?"), ctx.ask(particular, "Two?")]


@workflow
def repeat(task: str, times: int = 1) -> list[str]:
    return [task] * times
