"""A workflow that mails an offer, and follows it up days later. It needs no model.

orchestrator run examples/outreach/outreach.py:outreach -i pause=30s

Each tool notes what it does in outreach.log, in the working folder, and sends nothing.
"""

import asyncio
from pathlib import Path

from orchestrator import Context, WaitTimeout, tool, workflow

LEADS = {"north": ["Acme", "Brix"], "south": ["Coda"]}


def note(line: str) -> None:
    with Path("outreach.log").open("a") as log:
        log.write(f"{line}\n")


def find_leads(region: str) -> list[str]:
    note(f"searched the {region}")
    return LEADS[region]


@tool(once=True)
def mail(leads: list[str], subject: str) -> None:
    note(f"mailed the {subject} to {', '.join(leads)}")


@workflow
async def outreach(ctx: Context, pause: str = "3d") -> str:
    """Mail an offer to every lead, remind them after a pause, and wait for a reply."""
    found = await asyncio.gather(*(ctx.call(find_leads, region) for region in LEADS))
    leads = [lead for of_a_region in found for lead in of_a_region]
    if not await ctx.ask("user", f"Mail {len(leads)} leads?", output_type=bool):
        return "Nothing was sent."
    await ctx.call(mail, leads, "offer")
    await ctx.sleep(pause)
    await ctx.call(mail, leads, "reminder")
    try:
        reply = await ctx.receive("reply", timeout="7d")
    except WaitTimeout:
        return "Nobody replied."
    return f"{reply['from']} replied: {reply['text']}"
