"""A support swarm that serves several shops. Refunds are lines in refunds.jsonl."""

import json
import os
from pathlib import Path

from orchestrator import Agent, Context, Model, Swarm, ToolError, tool

ORDERS = {"kettles": {1042: 3900}, "bikes": {7: 45_000}}
"""For each shop, what was paid for each order, in cents."""


@tool(once=True, approval=True)
def refund(order: int, ctx: Context) -> str:
    """Pay a customer back for an order.

    Args:
        order: The order's number.
    """
    if (cents := ORDERS[ctx.tenant or ""].get(order)) is None:
        raise ToolError(f"this shop has no order {order}")
    line = json.dumps({"shop": ctx.tenant, "order": order, "cents": cents}) + "\n"
    with Path("refunds.jsonl").open("a+") as refunds:
        refunds.seek(0)
        if line in refunds:  # `once` covers one call, and a later message makes a new one
            raise ToolError(f"order {order} was refunded before")
        refunds.write(line)
    return f"Order {order} is refunded."


# Longer instructions only confuse a small local model.
BRIEF = "Use your tools."

support = Swarm(
    "support",
    model=Model(
        os.environ.get("SUPPORT_MODEL", "openai:gpt-5.4-mini"), max_tokens=200, temperature=0
    ),
    agents=[
        Agent("Desk", instructions=BRIEF, handoffs=["Refunds"]),
        Agent("Refunds", "Gives money back for an order", instructions=BRIEF, tools=[refund]),
    ],
)
