"""The code of the stored runs whose journals matter. It must keep its names and its calls."""

import asyncio
from decimal import Decimal

from orchestrator import Agent, Crew, GroupChat, Task, tool
from tests.support.provider import call

called = []


def fetch(what: str, ctx) -> str:
    called.append((ctx.run_id, what))
    return f"got {what}"


def draw(ctx) -> int:
    called.append((ctx.run_id, "draw"))
    return called.count((ctx.run_id, "draw"))


def price(ctx) -> Decimal:
    called.append((ctx.run_id, "price"))
    return Decimal("4.50")


def add_to_basket(item: str, ctx) -> str:
    called.append((ctx.run_id, item))
    ctx.state["basket"]["items"].append(item)
    ctx.state["count"] += 1
    ctx.state.pop("coupon", None)
    return "added"


@tool(once=True, approval=lambda cents: cents > 100)
def wire(cents: int, ctx, currency: str = "EUR") -> dict:
    """Send money."""
    called.append((ctx.run_id, f"{cents} {currency}"))
    return {"receipt": f"R-{cents}"}


async def in_branches(ctx):
    first_is_done = asyncio.Event()

    async def first():
        got = [await ctx.call(fetch, "a1"), await ctx.call(fetch, "a2")]
        first_is_done.set()
        return got

    async def second():
        await first_is_done.wait()
        return [await ctx.call(fetch, "b1"), await ctx.call(fetch, "b2")]

    return await asyncio.gather(first(), second())


async def draw_alike(ctx):
    async def branch():
        return await ctx.call(draw)

    side_by_side = await asyncio.gather(ctx.call(draw), ctx.call(draw))
    in_tasks = await asyncio.gather(branch(), branch())
    await ctx.call(fetch, "last")
    return sorted([*side_by_side, *in_tasks])


async def wire_beside_a_fetch(ctx):
    fetched = asyncio.Event()

    async def look():
        got = await ctx.call(fetch, "invoice")
        fetched.set()
        return got

    async def pay():
        await fetched.wait()
        return (await ctx.call(wire, ctx.inputs["cents"]))["receipt"]

    return await asyncio.gather(look(), pay())


def shop(ctx):
    ctx.state["basket"]["items"].append("bag")
    for item in ("tea", "jam", "rye"):
        ctx.call(add_to_basket, item)
    return f"{ctx.state['count']} items"


def double_the_price(ctx):
    each = ctx.call(price)
    ctx.call(fetch, "last")
    return str(Decimal(each) * 2)


def recall(ctx):
    return ctx.inputs["answer"] or " ".join(ctx.memories)


def model(request):
    if request.tools and not request.results:
        return call("wire", cents=int(request.body["model"].removeprefix("pays-")))
    return "Done"


def crew_of(policy, **options):
    agents = [Agent("ann", policy=policy)]
    return Crew(policy.__name__, agents=agents, tasks=[Task("job", "Harbour hours")], **options)


def paying_chat(cents):
    clerk = Agent("clerk", model=f"openai:pays-{cents}", tools=[wire])
    return GroupChat("paying", agents=[clerk], max_rounds=2)


talk = GroupChat("talk", agents=[Agent("ann")], model="openai:gpt-4.1-mini", max_rounds=4)
remembering = crew_of(recall, memory="harbour")
