"""What the protocols' worker serves."""

from pathlib import Path

from orchestrator import Agent, Crew, GroupChat, Swarm, Task, tool, workflow
from orchestrator.termination import MaxMessageTermination

MODEL = "openai:gpt-4.1-mini"


def look_up(order: int, ctx) -> str:
    """Find an order."""
    ctx.state["order/id"] = order
    ctx.state.pop("stale", None)
    return "shipped"


@tool(once=True, approval=True)
def refund(cents: int) -> str:
    """Pay money back."""
    if cents == 13:
        raise ConnectionError("the bank hung up")
    return f"refunded {cents}"


def count(messages):
    return f"I count {len(messages)}"


desk = Swarm(
    "desk",
    model=MODEL,
    max_retries=0,
    agents=[
        Agent("triage", tools=[look_up], handoffs=["refunds", "user"]),
        Agent("refunds", tools=[refund]),
    ],
)
panel = GroupChat(
    "a/panel",
    model=MODEL,
    agents=[Agent("ann"), Agent("bob", policy=count)],
    termination=MaxMessageTermination(3),
)
report = Crew(
    "report",
    model=MODEL,
    agents=[Agent("ann")],
    tasks=[Task("draft", "Draft it"), Task("polish", "Polish it", dependencies=["draft"])],
)
confirmed = Crew(
    "confirmed", model=MODEL, agents=[Agent("ann")], tasks=[Task("job", "Write", human_input=True)]
)


@workflow
async def paying(ctx, cents: int) -> str:
    return await ctx.call(refund, cents)


@workflow(max_retries=0)
async def form(ctx, task: str, gate: str = "") -> dict:
    if task == "signal":
        await ctx.receive("go")
    if task == "sleep":
        await ctx.sleep("1d")
    if task == "flaky":
        return {"text": await ctx.call(_read, gate)}
    cents = await ctx.ask("user", "How much?", output_type=int)
    return {"paid": (await ctx.run(paying, inputs={"cents": cents})).output}


def _read(path: str) -> str:
    return Path(path).read_text()
